"""Each vendor's SDK, as its users set it up, and its types."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import pydantic

from ...answer import Answer
from ...options import Profile
from ...shapes import mismatches, validator_of
from ...target import Target
from ...verdicts import Violation
from ..sdks.chat import ORIGIN, sdk_http_client


@contextmanager
def sdk_of(target: Target) -> Iterator[Any]:
    """It does not validate, so what it raises is what a user's program would meet."""
    import httpx2

    vendor = target.options.profile
    client, url = ("OpenAI", f"{ORIGIN}/v1") if vendor == "openai" else ("Anthropic", ORIGIN)
    with sdk_http_client(target, httpx2) as http:
        make = getattr(import_module(vendor), client)
        yield make(http_client=http, max_retries=0, base_url=url, api_key=target.options.key)


def against(type_name: str, value: Any, shown_by: Answer, event: Any = None) -> Iterator[Violation]:
    """The type is named, as in `openai.types.Model`, since an SDK takes seconds to import."""
    module, _, name = type_name.rpartition(".")
    return mismatches(validator_of(getattr(import_module(module), name)), value, shown_by, event)


def mistyped_refusal(vendor: Profile, answer: Answer) -> Iterator[Violation]:
    return mismatches(validator_of(_refusal_type(vendor)), answer.json, answer)


@cache
def _refusal_type(vendor: Profile) -> Any:
    types = import_module(f"{vendor}.types")
    if vendor == "anthropic":
        return types.ErrorResponse
    return pydantic.create_model("Refusal", error=(types.ErrorObject, ...))
