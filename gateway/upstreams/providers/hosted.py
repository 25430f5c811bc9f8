"""Hosted services that need only data."""

from ...dialects.chat.embeddings import JinaEmbedder, MistralEmbedder, VoyageEmbedder
from ...dialects.codec import Quirks
from ...dialects.cohere.embeddings import CohereEmbedder
from ...dialects.completions.quirks import CompletionsQuirks
from ...dialects.embedding import DOCUMENT, QUERIES
from .profiles import EmbedCall, Profile, RerankCall
from .provider import Provider

COHERE = Provider(
    "https://api.cohere.com/v2",
    price_list_id="cohere",
    version_path="/v2",
    profile=Profile(
        protocol="cohere",
        quirks=Quirks(
            sampling=Quirks().sampling - {"logit_bias"}, media=frozenset({"image"}), many_choices=False
        ),
        strict_names=True,
        embed=EmbedCall(CohereEmbedder(), "/embed", 96),
        rerank=RerankCall(most_documents=1000, cuts_at=4096),
        tasks=("chat",),
    ),
)

DEEPSEEK = Provider(
    "https://api.deepseek.com/v1",
    price_list_id="deepseek",
    profile=Profile(
        quirks=Quirks(
            sampling=frozenset({"temperature", "top_p", "frequency_penalty", "presence_penalty"}),
            media=frozenset({"image"}),
            many_choices=False,
            needs_reasoning_back=True,
            json_schema=False,
            thinking_switch="thinking",
            thinking_forbids_forced_tools=True,
            efforts=("none", "low", "high", "max"),
        ),
        strict_names=True,
        named_tool="obeyed",
        embed=None,
        rerank=None,
        tasks=("chat",),
        completions=CompletionsQuirks("^/beta/completions", lacks=("prompt lists", "token ids", "best_of")),
    ),
)

OPENROUTER = Provider(
    "https://openrouter.ai/api/v1",
    price_list_id="openrouter",
    profile=Profile(
        # Small endpoints would otherwise drop the middle of a long prompt.
        fixed_fields={"plugins": [{"id": "context-compression", "enabled": False}]},
        quirks=Quirks(
            many_choices=False,
            reasoning_field="reasoning",
            thinking_switch="reasoning",
            efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
            cache_marks=True,
            video_urls=True,
            answers_with_images=True,
        ),
        controls=frozenset({"min_p", "top_a", "repetition_penalty"}),
        strict_names=True,
        named_tool="obeyed",
    ),
)

GROQ = Provider(
    "https://api.groq.com/openai/v1",
    version_path="/openai/v1",
    price_list_id="groq",
    profile=Profile(
        quirks=Quirks(
            sampling=Quirks().sampling - {"top_k", "logit_bias"},
            media=frozenset({"image"}),
            many_choices=False,
            logprobs=False,
            output_limit_field="max_completion_tokens",
            reasoning_field=None,
            stream_options=False,
        ),
        optional_fields=("reasoning_effort",),
        strict_names=True,
        named_tool="obeyed",
        embed=None,
        rerank=None,
        tasks=("chat", "transcription", "speech"),
    ),
)

MISTRAL = Provider(
    "https://api.mistral.ai/v1",
    price_list_id="mistral",
    profile=Profile(
        quirks=Quirks(
            sampling=Quirks().sampling - {"logit_bias"},
            media=frozenset({"image", "audio"}),
            reasoning_field=None,
            speaker_names=False,
            user_after_results=False,
            short_call_ids=True,
            continuation="prefix",
            seed_field="random_seed",
            stream_options=False,
        ),
        controls=frozenset({"random_seed", "repetition_penalty"}),
        takes_cache_key=True,
        optional_fields=("reasoning_effort",),
        strict_names=True,
        named_tool="obeyed",
        embed=EmbedCall(MistralEmbedder(), most_tokens=16_000),
        tasks=("chat", "moderation", "transcription", "speech"),
        rerank=None,
    ),
)

XAI = Provider(
    "https://api.x.ai/v1",
    price_list_id="x-ai",
    profile=Profile(
        quirks=Quirks(
            sampling=Quirks().sampling - {"top_k", "logit_bias"},
            media=frozenset({"image"}),
            output_limit_field="max_completion_tokens",
        ),
        optional_fields=("reasoning_effort", "presence_penalty", "frequency_penalty"),
        hides_reasoning=True,
        strict_names=True,
        named_tool="obeyed",
        rerank=None,
    ),
)

TOGETHER = Provider(
    "https://api.together.ai/v1",
    price_list_id="together",
    profile=Profile(
        # Its `logprobs` is a number, and the answer's has a shape of its own.
        quirks=Quirks(reasoning_field="reasoning", logprobs=False, thinking_switch="template"),
        controls=frozenset({"min_p", "repetition_penalty", "chat_template_kwargs"}),
        optional_fields=("reasoning_effort",),
        named_tool="obeyed",
    ),
)

FIREWORKS = Provider(
    "https://api.fireworks.ai/inference/v1",
    version_path="/inference/v1",
    price_list_id="fireworks",
    profile=Profile(
        controls=frozenset({"min_p", "typical_p", "repetition_penalty", "mirostat_lr", "mirostat_target"}),
        optional_fields=("reasoning_effort",),
        named_tool="obeyed",
    ),
)

VOYAGE = Provider(
    "https://api.voyageai.com/v1",
    price_list_id="voyageai",
    profile=Profile(
        embed=EmbedCall(VoyageEmbedder(), most_inputs=128),
        rerank=RerankCall(count_field="top_k", fixed_fields={"truncation": False}),
        tasks=(),
    ),
)

_JINA_4 = dict.fromkeys(QUERIES, "retrieval.query") | {
    DOCUMENT: "retrieval.passage",
    "SEMANTIC_SIMILARITY": "text-matching",
}
_JINA_3 = _JINA_4 | {"CLASSIFICATION": "classification", "CLUSTERING": "separation"}
JINA = Provider(
    "https://api.jina.ai/v1",
    profile=Profile(
        embed=EmbedCall(JinaEmbedder({})),
        embed_by_name={
            "embeddings-v3": EmbedCall(JinaEmbedder(_JINA_3)),
            **dict.fromkeys(("embeddings-v4", "embeddings-v5"), EmbedCall(JinaEmbedder(_JINA_4))),
        },
        tasks=(),
    ),
)
