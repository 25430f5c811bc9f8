"""How a provider serves a protocol: where it departs from it, what else it offers, and its limits."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ...dialects.chat.embeddings import OpenAIEmbedder
from ...dialects.codec import Quirks
from ...dialects.completions.quirks import CompletionsQuirks, TokenizeCall
from ...dialects.embedding import Embedder
from ..transport.framing import Framing
from ..transport.sse import ServerSentEvents


@dataclass(frozen=True, slots=True)
class CountCall:
    """Where an engine counts. A path that starts with `^` is taken from the server's root, not from /v1."""

    path: str
    field: str = "input_tokens"
    keep: tuple[str, ...] | None = None  # the body's fields that it takes; None for all
    then_tokenize: TokenizeCall | None = None  # if the answer is the rendered prompt: where to tokenise it


@dataclass(frozen=True, slots=True)
class EmbedCall:
    """Where a provider embeds, and how much it takes at once."""

    codec: Embedder
    path: str = "/embeddings"
    most_inputs: int = 64
    most_tokens: int = 100_000  # in one request
    cuts_at: int | None = None  # it cuts silently, and no model of its has a smaller window than this
    tokens_header: str | None = None  # reports the tokens, where the body does not


@dataclass(frozen=True, slots=True)
class RerankCall:
    """Where a provider reranks, and how much it takes at once."""

    path: str = "/rerank"
    most_documents: int = 64
    cuts_at: int | None = None  # it cuts a document to so many tokens, unless `max_tokens_per_doc` says else
    gives_logits: bool = False
    takes_texts: bool = False  # its body is that of Text Embeddings Inference, not Cohere's
    count_field: str = "top_n"
    fixed_fields: Mapping[str, Any] = field(default_factory=dict)  # added to every body


@dataclass(frozen=True, slots=True)
class Profile:
    """How one provider serves one protocol. The defaults suit a server that imitates OpenAI's."""

    protocol: str = "chat"  # a key of `dialects.protocols.CODECS`
    path: str | None = None  # in place of the protocol's
    stream_path: str | None = None  # likewise; by default `path`
    framing: type[Framing] = ServerSentEvents
    fixed_fields: Mapping[str, Any] = field(default_factory=dict)  # added to every body
    quirks: Quirks = field(default_factory=Quirks)
    controls: frozenset[str] = frozenset()  # its own request fields that a caller may set; see `controls.py`
    alternative: "Profile | None" = None  # Responses, for the requests that a model does not take over chat
    own_models: bool = False  # OpenAI's: it refuses what a model's family does not take, and names the field
    # Set where the protocol is the provider's own, so that its callers' requests go as they were written.
    native_names: re.Pattern[str] | None = None  # the tool names that it takes from them
    takes_cache_key: bool = False  # `prompt_cache_key`
    betas: frozenset[str] = frozenset()  # the `anthropic-beta` names, without dates, that it may be sent
    least_output: int = 1  # the lowest output limit that it takes
    issuer_suffix: str = ""  # keeps its seals from the same upstream's other profiles, which refuse them
    files_root: str = ""  # before the path of a file that its own code has made
    optional_fields: tuple[str, ...] = ()  # only some of its models take these; see `workarounds.py`
    counters: tuple[CountCall, ...] = ()  # the first that the server has is used
    counts_exactly: bool = True
    shares_window: bool = True  # prompt and output draw on one window
    hides_reasoning: bool = False  # for a model of no known family
    cuts_silently: bool = False  # it truncates a prompt that is too long, with no error
    demands_output_limit: bool = False
    names_standard_tier: bool = False  # an account can default to another, so a request may rule that out
    strict_names: bool = False  # tool names are at most 64 of [A-Za-z0-9_-]
    call_id_limit: int | None = None  # call ids are at most this many of the same
    # A named tool_choice is obeyed; or that tool alone is offered; or its schema is imposed on the text too.
    named_tool: Literal["obeyed", "alone", "schema"] = "alone"
    usage_per_choice: bool = False  # each choice reports its own usage, and a whole answer only the first's
    drops_connection_after_stream: bool = False
    completions: CompletionsQuirks = field(
        default_factory=CompletionsQuirks
    )  # by default it is sent every field
    embed: EmbedCall | None = EmbedCall(OpenAIEmbedder())
    embed_by_name: Mapping[str, EmbedCall] = field(default_factory=dict)  # for model ids that contain the key
    rerank: RerankCall | None = RerankCall()
    rerank_by_name: Mapping[str, RerankCall] = field(default_factory=dict)  # likewise
    takes_image_format: bool = True  # its image models can be asked for base64
    # Those that it has, beside embedding and rerank.
    tasks: tuple[str, ...] = ("chat", "moderation", "image", "transcription", "speech")

    def embed_call(self, model: str) -> EmbedCall | None:
        return next((call for word, call in self.embed_by_name.items() if word in model), self.embed)

    def rerank_call(self, model: str) -> RerankCall | None:
        return next((call for word, call in self.rerank_by_name.items() if word in model), self.rerank)
