"""What the server provides to background work, so that it has no second copy of a schema or a route."""

from typing import Any, Protocol

from ..conversation import Json
from ..scope import Scope


class Routes(Protocol):
    """Validates and performs the API's operations, without HTTP."""

    def check(self, schema: str, value: Any) -> None:
        """Raises BadRequest, naming the field, unless the value fits that schema of the document."""

    def operation_at(self, path: str) -> str:
        """The id of the operation that takes a POST there."""

    async def perform(self, scope: Scope, body: Json) -> Json:
        """Checks and answers a body, unstreamed, as the operation of the scope's ticket does for a caller."""
