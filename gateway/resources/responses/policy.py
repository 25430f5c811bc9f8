"""Which responses a team has stored, and for how long."""

from ....generated.models import ResponsesRequest
from ... import clock
from ...config import Config
from ...errors import Unsupported
from ...store.rows import Team

HOW_TO_STORE = (
    "A response is stored only if its request has `store: true`, or the operator sets "
    '`[responses] store = "always"`. Or have the client send the whole conversation each time: '
    "in the Vercel AI SDK, set `providerOptions.openai.store = false`."
)


def should_store(config: Config, team: Team, body: ResponsesRequest) -> bool:
    """A caller's `store: false` outranks `always`."""
    if field := asking_field(body):
        require_storage(config, team, field)
        return True
    return (team.store_responses or config.responses.store) == "always" and body.get("store") is None


def asking_field(body: ResponsesRequest) -> str | None:
    if body.get("store"):
        return "store"
    return "background" if body.get("background") else "conversation" if body.get("conversation") else None


def require_storage(config: Config, team: Team, field: str) -> None:
    if (team.store_responses or config.responses.store) == "never":
        message = f"{field} is not supported: the operator has turned stored responses off"
        raise Unsupported(f"{message}, so send the whole conversation in `input`", param=field)


def expiry(config: Config, team: Team) -> float:
    return clock.now() + (team.retention_days or config.responses.retention_days) * 86400
