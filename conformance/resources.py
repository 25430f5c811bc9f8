"""What a run has created: the only things that it may change, and all of which it deletes."""

import re
from collections.abc import Iterator
from typing import Any

from .answer import Answer, dig
from .client import Client
from .document import ABSENT, Document, Json, Operation, fill
from .verdicts import Violation

_FROM_BODY = "$response.body#/"
_FROM_PATH = "$request.path."


class Resources:
    def __init__(self, client: Client, document: Document) -> None:
        self._client, self._document = client, document
        self._own: set[str] = set()
        self._removals: dict[tuple[str, str], None] = {}

    def confine(self, parameters: Json) -> Json:
        """Path parameters in which any id that is not this run's own has become one that nothing has."""
        return {name: value if str(value) in self._own else ABSENT for name, value in parameters.items()}

    def note(self, answer: Answer, parameters: Json) -> None:
        operation = answer.operation
        if not (operation and operation.method == "POST" and answer.ok):
            return
        request = str(answer.request.url) + answer.request.content.decode(errors="replace")
        for removal, sources in self._removals_of(operation):
            values = {name: _evaluate(source, answer, parameters) for name, source in sources.items()}
            # An id that the request already held names something older, such as a file that was attached.
            self._own |= {value for value in values.values() if value and value not in request}
            if values and self._own.issuperset(values.values()):
                self._removals[removal.method, fill(removal.path, **values)] = None
        if (made := _evaluate(f"{_FROM_BODY}id", answer, {})) and made not in request:
            self._own.add(made)

    def remove_all(self) -> None:
        """Newest first. One may be gone already, or have ended before it could be cancelled."""
        answers = [self._client.call(*removal) for removal in reversed(self._removals)]
        self._removals.clear()
        for answer in answers:
            if answer.request.method == "DELETE" and not answer.ok and answer.status != 404:
                raise Violation("what the suite created could not be deleted, and is still there", answer)

    def _removals_of(self, operation: Operation) -> Iterator[tuple[Operation, Json]]:
        """The operations that delete or cancel what this one makes: by its links, and by their paths."""
        links = {link.get("operationId"): link for link in self._document.links(operation)}
        for other in self._document.operations.values():
            if other.method != "DELETE" and not other.path.endswith("/cancel"):
                continue
            if other.id in links:
                parameters = links[other.id].get("parameters", {})
                yield other, {name.removeprefix("path."): source for name, source in parameters.items()}
            elif found := re.fullmatch(re.escape(operation.path) + r"/\{(\w+)\}(/cancel)?", other.path):
                parents = {name: _FROM_PATH + name for name in re.findall(r"\{(\w+)\}", operation.path)}
                yield other, parents | {found[1]: f"{_FROM_BODY}id"}


def _evaluate(expression: Any, answer: Answer, parameters: Json) -> str:
    if str(expression).startswith(_FROM_PATH):
        return str(parameters.get(expression.removeprefix(_FROM_PATH), ""))
    return str(dig(answer.json, str(expression).removeprefix(_FROM_BODY).replace("/", ".")) or "")
