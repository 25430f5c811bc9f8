"""Amazon Bedrock."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ...config import UpstreamConfig
from ...dialects.bedrock.embeddings import Cohere3Embedder, Cohere4Embedder, TitanEmbedder
from ...dialects.codec import Quirks
from ..transport.aws_events import AwsEventStream
from .anthropic import ANTHROPIC, CLOUD_BETAS
from .aws import AwsSignature
from .discovery import NoDiscovery
from .errors import EngineOverflow, interpret
from .profiles import CountCall, EmbedCall, Profile, RerankCall
from .provider import Provider

_OVERFLOW = re.compile(
    r"Input is too long for requested model|Too many input tokens|(texts/\d+: |request: )expected maxLength"
    r"|Input Tokens Exceeded"
)
# These come as a ValidationException, though no other request would fare better.
_ROUTES_TROUBLE = re.compile(
    r"The provided model identifier is invalid|Invocation of model ID \S+ with on-demand throughput"
    r"|This action doesn't support the model|This model version has reached the end of its life"
)
_ACCOUNTS_TROUBLE = re.compile(r"Operation not allowed|Access to \w+ models is not allowed")
_ARN = re.compile(r"\barn:\S+")


def _interpret(
    status: int | None, body: Any, headers: Mapping[str, str] | None, scrub: Callable[[str], str]
) -> Exception:
    fields = body if isinstance(body, dict) else {"message": body}
    message = str(fields.get("message") or fields.get("Message") or "")
    status = status or fields.get("code")
    if headers and headers.get("x-amzn-errortype", "").startswith("ServiceQuotaExceededException"):
        status = 429
    elif status == 400 and _ROUTES_TROUBLE.match(message):
        status = 404
    elif status == 400 and _ACCOUNTS_TROUBLE.match(message):
        status = 403
    elif status == 400 and _OVERFLOW.search(message):
        return EngineOverflow(message)
    detail = fields | {"message": message}
    return interpret(status, detail, headers, lambda text: _ARN.sub("[hidden]", scrub(text)))


def _address(config: UpstreamConfig) -> str:
    return config.base_url or f"https://bedrock-runtime.{config.region}.amazonaws.com"


_INVOKE = "/model/{model}/invoke"
_COHERE = EmbedCall(Cohere4Embedder(), _INVOKE, 96, tokens_header="x-amzn-bedrock-input-token-count")

_PROFILE = Profile(
    protocol="bedrock",
    framing=AwsEventStream,
    quirks=Quirks(
        sampling=frozenset({"temperature", "top_p"}),
        media=frozenset({"image", "file"}),
        many_choices=False,
        logprobs=False,
    ),
    strict_names=True,
    call_id_limit=52,  # of 64, which leaves room to number an id that is used again
    named_tool="obeyed",
    embed=EmbedCall(TitanEmbedder(), _INVOKE, 1),
    embed_by_name={
        "cohere.embed-english-v3": replace(_COHERE, codec=Cohere3Embedder()),
        "cohere.embed-multilingual-v3": replace(_COHERE, codec=Cohere3Embedder()),
        "cohere.": _COHERE,
    },
    rerank=None,
    rerank_by_name={
        "cohere.rerank": RerankCall(_INVOKE, 1000, cuts_at=4096, fixed_fields={"api_version": 2}),
        "amazon.rerank": RerankCall(_INVOKE, 1000),
    },
    tasks=("chat",),
)
_NOVA = replace(_PROFILE, quirks=replace(_PROFILE.quirks, sampling=_PROFILE.quirks.sampling | {"top_k"}))
_CLAUDE = replace(
    ANTHROPIC.profile,
    protocol="bedrock",
    framing=AwsEventStream,
    quirks=replace(ANTHROPIC.profile.quirks, cache_marks=True),
    counters=(CountCall("/model/{foundation_model}/count-tokens", "inputTokens"),),
    call_id_limit=_PROFILE.call_id_limit,
    names_standard_tier=False,
    betas=CLOUD_BETAS,
    issuer_suffix=" claude",
)

BEDROCK = Provider(
    version_path="",
    price_list_id="aws",
    build_address=_address,
    signer=AwsSignature,
    discovery=NoDiscovery(),
    interpret_error=_interpret,
    profile=_PROFILE,
    family_profiles={"claude": _CLAUDE},
    named_profiles={"amazon.nova": _NOVA},
)
