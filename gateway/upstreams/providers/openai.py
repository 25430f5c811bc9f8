"""OpenAI, and Azure."""

import re
from dataclasses import replace

from ...dialects.chat.embeddings import OpenAIEmbedder
from ...dialects.codec import Quirks
from ...dialects.responses.upstream_request import MIN_OUTPUT_TOKENS
from .anthropic import ANTHROPIC
from .entra import entra_signer
from .profiles import CountCall, EmbedCall, Profile
from .provider import Provider

_CHAT = Profile(
    quirks=Quirks(
        sampling=Quirks().sampling - {"top_k"},
        output_limit_field="max_completion_tokens",
        reasoning_field=None,
        efforts=("none", "minimal", "low", "medium", "high", "xhigh"),
        late_system=True,
    ),
    own_models=True,
    native_names=re.compile(r"[\w-]{1,64}", re.ASCII),
    takes_cache_key=True,
    hides_reasoning=True,
    names_standard_tier=True,
    strict_names=True,
    call_id_limit=40,
    named_tool="obeyed",
    embed=EmbedCall(OpenAIEmbedder(base64=True), most_inputs=2048, most_tokens=300_000),
    rerank=None,
    takes_image_format=False,
)
_RESPONSES = replace(
    _CHAT,
    protocol="responses",
    quirks=replace(
        _CHAT.quirks,
        sampling=frozenset({"temperature", "top_p"}),
        media=frozenset({"image", "file"}),
        many_choices=False,
        efforts=(*_CHAT.quirks.efforts, "max"),
    ),
    native_names=re.compile(r"([\w-]{1,64}__)?[\w-]{1,64}", re.ASCII),  # with its namespace
    least_output=MIN_OUTPUT_TOKENS,
    counters=(CountCall("/responses/input_tokens"),),
    call_id_limit=64,
)
_AZURE = replace(_CHAT, alternative=replace(_RESPONSES, counters=()))
_ANTHROPIC = "/../../anthropic/v1"  # from /openai/v1
_AZURE_CLAUDE = replace(
    ANTHROPIC.profile,
    path=f"{_ANTHROPIC}/messages",
    files_root=_ANTHROPIC,
    counters=(CountCall(f"{_ANTHROPIC}/messages/count_tokens"),),
    names_standard_tier=False,
    issuer_suffix=" claude",
)

OPENAI = Provider(
    "https://api.openai.com/v1", price_list_id="openai", profile=replace(_CHAT, alternative=_RESPONSES)
)
OPENAI_RESPONSES = replace(OPENAI, profile=_RESPONSES)
AZURE = Provider(
    version_path="/openai/v1",
    key_headers=("api-key", "x-api-key"),  # the second for Claude
    headers=ANTHROPIC.headers,
    price_list_id="azure",
    signer=entra_signer,
    queries=dict.fromkeys(("/images/", "/audio/"), "api-version=preview"),
    profile=_AZURE,
    family_profiles={"claude": _AZURE_CLAUDE},
)
