"""Self-hosted engines that need only data."""

from dataclasses import replace

from ...dialects.chat.embeddings import OpenAIEmbedder
from ...dialects.codec import Quirks
from ...dialects.completions.quirks import CompletionsQuirks, TokenizeCall
from .discovery import Discovery
from .profiles import CountCall, EmbedCall, Profile, RerankCall
from .provider import Provider

ENGINE_QUIRKS = Quirks(thinking_switch="template", media=frozenset({"image", "audio"}))
ENGINE_CONTROLS = frozenset({"min_p", "repetition_penalty", "chat_template_kwargs"})
_SHARED_CONTROLS = ENGINE_CONTROLS | {  # of vLLM and SGLang
    "cache_salt",
    "stop_token_ids",
    "skip_special_tokens",
    "continue_final_message",
}
_TEMPLATE_INPUTS = (
    *("model", "messages", "tools", "chat_template_kwargs", "reasoning_effort"),
    *("continue_final_message", "add_generation_prompt"),
)

# Hugging Face's Text Embeddings Inference takes no more than 32 inputs.
OPENAI_COMPATIBLE = Provider(profile=Profile(embed=EmbedCall(OpenAIEmbedder(), most_inputs=32)))

VLLM = Provider(
    self_hosted=True,
    discovery=Discovery(owner="vllm"),
    profile=Profile(
        quirks=replace(
            ENGINE_QUIRKS,
            reasoning_field="reasoning",
            running_usage="usage",
            continuation="flags",
            video_urls=True,
        ),
        controls=_SHARED_CONTROLS
        | {"structured_outputs", "guided_json", "guided_regex", "guided_choice", "guided_grammar"}
        | {
            "bad_words",
            "include_stop_str_in_output",
            "spaces_between_special_tokens",
            "add_generation_prompt",
        },
        optional_fields=("chat_template_kwargs",),  # Mistral's tokenizers refuse it
        counters=(CountCall("^/tokenize", "count", (*_TEMPLATE_INPUTS, "response_format")),),
        named_tool="obeyed",
        embed=EmbedCall(OpenAIEmbedder(base64=True), most_inputs=256),
        rerank=RerankCall(most_documents=256),
        completions=CompletionsQuirks(lacks=("suffix", "best_of"), tokenize=TokenizeCall("^/tokenize")),
    ),
)

SGLANG = Provider(
    self_hosted=True,
    discovery=Discovery(owner="sglang"),
    profile=Profile(
        quirks=replace(ENGINE_QUIRKS, running_usage="usage", continuation="flags", video_urls=True),
        controls=_SHARED_CONTROLS | {"regex", "ebnf", "stop_regex", "no_stop_trim"},
        counters=(CountCall("/tokenize", "count", (*_TEMPLATE_INPUTS, "tool_choice")),),
        named_tool="obeyed",
        # It drops a suffix unless it was started with a completion template, which cannot be asked.
        completions=CompletionsQuirks(lacks=("suffix", "best_of"), tokenize=TokenizeCall("/tokenize")),
    ),
)

LM_STUDIO = Provider(
    "http://127.0.0.1:1234/v1",
    self_hosted=True,
    profile=Profile(
        quirks=Quirks(media=frozenset({"image"}), many_choices=False, named_choice=False),
        controls=frozenset({"repeat_penalty", "repetition_penalty"}),
        cuts_silently=True,  # if a model's overflow policy says so
        rerank=None,
    ),
)
