"""A refusal's body, in the shape that each dialect's clients read."""

from collections.abc import Callable, Mapping
from typing import Any

from ...generated.models import Error, ErrorDetail, ScimError
from ..errors import ContextOverflow, Refusal
from .cohere.refusals import for_cohere
from .gemini.refusals import for_gemini


def _detail(refusal: Refusal) -> ErrorDetail:
    detail: ErrorDetail = {"message": refusal.message, "type": refusal.type, "code": refusal.code}
    if refusal.param:
        detail["param"] = refusal.param
    return detail


def for_openai(refusal: Refusal) -> Error:
    return {"error": _detail(refusal)}


def for_codex(refusal: Refusal) -> Error:
    """Codex knows an overflow only by the lower-case code."""
    if not isinstance(refusal, ContextOverflow):
        return for_openai(refusal)
    return {"error": {**_detail(refusal), "code": refusal.code.lower()}, "code": refusal.code}


def for_messages(refusal: Refusal) -> Error:
    detail = _detail(refusal)
    if refusal.param == "thread":  # on this, Anthropic's tool runner goes on without a thread
        detail["details"] = {"error_code": "thread_unsupported_request"}
    return {"type": "error", "error": detail}


def for_scim(refusal: Refusal) -> ScimError:
    body: ScimError = {
        "schemas": ["urn:ietf:params:scim:api:messages:2.0:Error"],
        "status": str(refusal.status),
        "detail": refusal.message,
        "error": _detail(refusal),
    }
    if kind := {400: "invalidValue", 409: "uniqueness"}.get(refusal.status):
        body["scimType"] = "invalidFilter" if refusal.code == "invalid_filter" else kind
    return body


def body_for(refusal: Refusal, dialect: str, headers: Mapping[str, str]) -> Mapping[str, Any]:
    """Several clients share the paths of OpenAI's dialect, and tell themselves apart by their headers."""
    if dialect == "openai" and headers.get("originator", "").startswith("codex"):
        return for_codex(refusal)
    return _SHAPES["gemini" if dialect == "openai" and "x-goog-api-client" in headers else dialect](refusal)


_SHAPES: dict[str, Callable[[Refusal], Mapping[str, Any]]] = {
    "openai": for_openai,
    "messages": for_messages,
    "gemini": for_gemini,
    "cohere": for_cohere,
    "scim": for_scim,
}
