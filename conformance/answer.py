"""An exchange with the assertions that checks make on it."""

import re
from decimal import Decimal
from typing import Any

from .exchange import Exchange, value_at
from .verdicts import Inconclusive, Violation, WrongStatus

PLAIN_DECIMAL = re.compile(r"[0-9]+(\.[0-9]+)?")


class Answer(Exchange):
    """What the client returns. A failed assertion raises a `Violation` with this exchange as its evidence."""

    def expect(self, holds: object, problem: str) -> None:
        if not holds:
            raise Violation(problem, self)

    def expect_equal(self, what: str, found: object, expected: object) -> None:
        if found != expected:
            raise Violation(f"{what} is {_shown(found)}, and should be {_shown(expected)}", self)

    def expect_status(self, status: int) -> "Answer":
        """A deployment may always be busy or down, which shows nothing either way."""
        if self.status == status:
            return self
        if self.status in (429, 503):
            raise Inconclusive(f"{self.request.url.path} answered {self.status}: {self.message}")
        said = "" if self.ok else f": {self.message}"
        raise WrongStatus(f"the status is {self.status}, and should be {status}{said}", self)

    def expect_absent(self, *headers: str) -> None:
        for name in headers:
            if name in self.headers:
                raise Violation(f"{name} is present on this {self.status}", self, cause=f"{name} is present")

    def header(self, name: str) -> str:
        if not self.headers.get(name):
            raise Violation(f"{name} is missing from this {self.status}", self, cause=f"{name} is missing")
        return self.headers[name]

    def dollars(self, name: str) -> Decimal:
        value = self.header(name)
        self.expect(PLAIN_DECIMAL.fullmatch(value), f"{name} is {value!r}, which is not a plain decimal")
        return Decimal(value)

    def field(self, path: str, *kinds: type) -> Any:
        value = value_at(self.json, path)
        wanted = " or ".join(kind.__name__ for kind in kinds).replace("NoneType", "null")
        self.expect(type(value) in kinds, f"`{path}` is {_shown(value)}, and should be of type {wanted}")
        return value


def _shown(value: object) -> str:
    if value is None:
        return "absent or null"
    return format(value, "f") if isinstance(value, Decimal) else repr(value)
