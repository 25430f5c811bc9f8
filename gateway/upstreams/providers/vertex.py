"""Vertex AI, with Gemini, Claude and its partners' models."""

from dataclasses import replace

from ...config import UpstreamConfig
from ...dialects.gemini.embeddings import VertexContentEmbedder, VertexEmbedder
from .anthropic import ANTHROPIC, CLOUD_BETAS
from .gemini import GEMINI
from .google import GoogleCredentials
from .profiles import CountCall, EmbedCall, Profile

_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
# The address ends in Google's own publisher. It stays so, because seals that callers hold are tied to it.
_ANTHROPIC_MODELS = "/../anthropic/models"


def _address(config: UpstreamConfig) -> str | None:
    if not config.project:
        return None
    host = _HOSTS.get(config.location, f"{config.location}-aiplatform.googleapis.com")
    origin = (config.base_url or f"https://{host}").removesuffix("/v1")
    return f"{origin}/v1/projects/{config.project}/locations/{config.location}/publishers/google"


_GEMINI = replace(
    GEMINI.profile,
    # Vertex AI has refused call ids. Results go in their calls' order, so it needs none.
    quirks=replace(GEMINI.profile.quirks, call_ids=False, counts_whole_request=False),
    embed=EmbedCall(VertexEmbedder(), "/models/{model}:predict", 250, 20_000),
    embed_by_name=dict.fromkeys(
        ("gemini", "maas"), EmbedCall(VertexContentEmbedder(), "/models/{model}:embedContent", 1)
    ),
)
_CLAUDE = replace(
    ANTHROPIC.profile,
    path=_ANTHROPIC_MODELS + "/{model}:rawPredict",
    stream_path=_ANTHROPIC_MODELS + "/{model}:streamRawPredict",
    quirks=replace(ANTHROPIC.profile.quirks, version_in_body="vertex-2023-10-16"),
    counters=(CountCall(_ANTHROPIC_MODELS + "/count-tokens:rawPredict"),),
    names_standard_tier=False,
    betas=CLOUD_BETAS,
    issuer_suffix=" claude",
)
_PARTNERS = Profile(
    path="/../../endpoints/openapi/chat/completions",
    issuer_suffix=" partners",
    embed=_GEMINI.embed,
    embed_by_name=_GEMINI.embed_by_name,
    rerank=None,
    tasks=("chat",),
)

VERTEX = replace(
    GEMINI,
    base_url=None,
    build_address=_address,
    address_keys=("project",),
    signer=GoogleCredentials,
    profile=_GEMINI,
    family_profiles={"claude": _CLAUDE},
    partner_profile=_PARTNERS,
)
