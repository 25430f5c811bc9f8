"""The Gemini API."""

import re

from ...dialects.codec import Quirks
from ...dialects.gemini.embeddings import GeminiEmbedder
from .profiles import CountCall, EmbedCall, Profile
from .provider import Provider

_PROFILE = Profile(
    protocol="gemini",
    quirks=Quirks(sampling=Quirks().sampling - {"logit_bias"}, answers_with_images=True),
    counters=(CountCall("/models/{model}:countTokens", "totalTokens"),),
    native_names=re.compile(r"[\w.:-]{1,128}", re.ASCII),
    shares_window=False,
    hides_reasoning=True,
    strict_names=True,
    named_tool="obeyed",
    embed=EmbedCall(GeminiEmbedder(), "/models/{model}:batchEmbedContents", 100, cuts_at=2048),
    rerank=None,
    tasks=("chat", "image"),
)


GEMINI = Provider(
    "https://generativelanguage.googleapis.com/v1beta",
    version_path="/v1beta",
    price_list_id="google",
    key_headers=("x-goog-api-key",),
    profile=_PROFILE,
)
