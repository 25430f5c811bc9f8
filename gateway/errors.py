"""Every way in which Tollway says no.

TollwayError
├── SetupError              for the operator: one line on the terminal
└── Refusal                 for the caller: an HTTP status and an error body
    ├── BadRequest          400
    │   ├── Unsupported
    │   ├── WrongTask
    │   └── ContextOverflow
    ├── Unauthorized        401
    │   └── Suspended       403
    ├── Forbidden           403
    │   └── ModelNotAllowed
    ├── NotFound            404
    ├── MethodNotAllowed    405
    ├── RequestTimeout      408
    ├── Conflict            409
    ├── TooLarge            413
    ├── UpgradeRefused      426
    ├── RateLimited         429
    ├── OutOfCredit         429
    ├── CallerLeft          499
    ├── InternalError       500: a bug of ours
    └── Unavailable         503
        ├── StoreUnavailable
        └── UpstreamFault
            └── UpstreamAuthFailed
"""


class TollwayError(Exception):
    pass


class SetupError(TollwayError):
    pass


class Refusal(TollwayError):
    status: int
    type = "invalid_request_error"
    code: str
    final = False  # the status invites a retry, but none can succeed

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        retry_after: int | None = None,
        final: bool = False,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.param = param
        self.retry_after = retry_after
        self.final = final or self.final


class BadRequest(Refusal):
    status = 400
    code = "invalid_request"


class Unsupported(BadRequest):
    """Valid, but more than the gateway or the model's route can do."""

    code = "unsupported_parameter"


class WrongTask(BadRequest):
    code = "wrong_model_task"


class ContextOverflow(BadRequest):
    code = "CONTEXT_LENGTH_EXCEEDED"

    def __init__(self, prompt_tokens: int, maximum: int) -> None:
        # Claude Code and OpenCode compact their history when they see this wording.
        super().__init__(f"prompt is too long: {prompt_tokens} tokens > {maximum} maximum")


class Unauthorized(Refusal):
    status = 401
    type = "authentication_error"
    code = "invalid_api_key"
    key_id: int | None = None  # of a key that is known, and no longer works


class Suspended(Unauthorized):
    """The key is good, but no more use than a revoked one until its team is resumed."""

    status = 403
    type = "permission_error"
    code = "team_suspended"


class Forbidden(Refusal):
    status = 403
    type = "permission_error"
    code = "permission_denied"


class ModelNotAllowed(Forbidden):
    code = "model_not_allowed"


class NotFound(Refusal):
    status = 404
    type = "not_found_error"
    code = "not_found"


class MethodNotAllowed(Refusal):
    status = 405
    code = "method_not_allowed"


class RequestTimeout(Refusal):
    status = 408
    code = "request_timeout"


class Conflict(Refusal):
    status = 409
    code = "conflict"


class TooLarge(Refusal):
    status = 413
    code = "request_too_large"


class UpgradeRefused(Refusal):
    status = 426
    code = "websocket_not_supported"


class RateLimited(Refusal):
    status = 429
    type = "rate_limit_error"
    code = "rate_limit_exceeded"
    needed: int | None = None  # the free credit that would let it in, if others' holds are in the way


class OutOfCredit(Refusal):
    status = 429
    type = "insufficient_quota"
    code = "insufficient_quota"
    final = True


class CallerLeft(Refusal):
    """Ends a request that nobody waits for. Only the log shows it."""

    status = 499
    code = "client_closed"


class InternalError(Refusal):
    status = 500
    type = "api_error"
    code = "internal_error"


class Unavailable(Refusal):
    status = 503
    type = "api_error"
    code = "service_unavailable"


class StoreUnavailable(Unavailable):
    code = "store_unavailable"
    perhaps_written = False  # the connection broke during the commit


class DiskFull(StoreUnavailable):
    """Like any outage of the store, it makes a job wait."""

    code = "storage_full"

    def __init__(self) -> None:
        super().__init__("the gateway has too little free disk space to store this", retry_after=60)


class BlobsNotShared(StoreUnavailable):
    code = "storage_not_shared"

    def __init__(self) -> None:
        message = "the gateway's replicas do not share their files; its operator must set storage.url"
        super().__init__(message, retry_after=60)


class UpstreamFault(Unavailable):
    """The message goes to the caller, so it never quotes or names the upstream."""

    code = "upstream_error"
    marks_route = True  # False if the request is known to be the cause, so that it says nothing of the route


class UpstreamAuthFailed(UpstreamFault):
    code = "upstream_auth_failed"
    final = True


def first_line(error: BaseException) -> str:
    """What a library's error says, for a message of one line."""
    return getattr(error, "strerror", None) or str(error).strip().partition("\n")[0] or type(error).__name__
