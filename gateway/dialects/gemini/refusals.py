"""A refusal as Google's `Status`."""

from ....generated import models as wire
from ...errors import Refusal

_RPC = "type.googleapis.com/google.rpc."
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    405: "UNIMPLEMENTED",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}


def for_gemini(refusal: Refusal) -> wire.GeminiError:
    info: wire.GeminiErrorDetail = {"@type": f"{_RPC}ErrorInfo", "reason": refusal.code, "domain": "tollway"}
    if refusal.param:
        info["metadata"] = {"param": refusal.param}
    details = [info]
    # Gemini CLI reads no headers: it gives up only on a daily quota, and waits only as RetryInfo says.
    if refusal.status == 429 and refusal.final:
        violation = wire.GeminiViolation(quotaId="CreditsPerDay", description=refusal.message)
        details.append({"@type": f"{_RPC}QuotaFailure", "violations": [violation]})
    elif refusal.retry_after is not None:
        details.append({"@type": f"{_RPC}RetryInfo", "retryDelay": f"{refusal.retry_after}s"})
    status = _STATUSES.get(refusal.status, "INVALID_ARGUMENT")
    return {
        "error": {"code": refusal.status, "message": refusal.message, "status": status, "details": details}
    }
