"""A vendor's way to generate, as the checks that all such APIs share need to know it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from ...answer import Answer
from ...client import NOT_SERVED
from ...document import Json
from ...exchange import DONE, value_at
from ...generation import PIXEL
from ...options import Profile
from ...routes import BY_NAME
from ...samples import PROMPT, TINY
from ...target import Target
from ...verdicts import Inconclusive, Skip, Violation
from ..streams import opened

BUSY = (429, 502, 503, 504, 529)
USER = {"role": "user", "content": PROMPT}
IMAGE_URL = f"data:image/png;base64,{PIXEL}"
TOOL = {"name": "set_unit", "description": "Sets the unit of temperature."}
# Bounded, so that even the smallest model has to finish.
UNIT = {
    "type": "object",
    "properties": {"unit": {"type": "string", "enum": ["celsius", "kelvin"]}},
    "required": ["unit"],
    "additionalProperties": False,
}
KELVIN = {"unit": "kelvin"}


@dataclass(frozen=True)
class Said:
    """What an answer comes to, whole or streamed."""

    text: str
    calls: list[tuple[Any, Any, Any]]  # the id, the name, and the arguments as JSON text
    ending: Any


class Api(ABC):
    """One route. Each request below is given as the fields that it sets in the route's smallest."""

    name: ClassVar[str]  # of its row in ROUTES
    profile: ClassVar[Profile]
    turns: ClassVar[str] = "messages"  # the field that holds the conversation
    always: ClassVar[Json] = {}
    forms: ClassVar[dict[str, Json]]  # what any model must take
    mistakes: ClassVar[dict[str, Json]]
    image: ClassVar[Json]
    tools: ClassVar[Json]  # offers TOOL
    forced: ClassVar[Json]  # demands a call
    tool_result: ClassVar[Json]
    structured: ClassVar[Json]  # demands a UNIT
    stop: ClassVar[str | None] = None  # the field for stop sequences
    ended: ClassVar[str]  # the endings: by itself, with a call, and at the output limit
    called: ClassVar[str]
    cut: ClassVar[str]

    @abstractmethod
    def read(self, answer: Answer) -> Said: ...

    @abstractmethod
    def mistyped(self, answer: Answer) -> Iterator[Violation]:
        """Where an answer or its events depart from the SDK's types."""

    @abstractmethod
    def disorders(self, answer: Answer) -> Iterator[Violation]:
        """Where a stream's events do not fit together."""

    @abstractmethod
    def with_sdk(self, sdk: Any, body: Json) -> None:
        """Asks for a whole answer and a stream, and has the SDK put the stream together."""

    def path(self, target: Target) -> str:
        return target.document.operations[BY_NAME[self.name].operation].path

    def body(self, target: Target, prompt: str = PROMPT, limit: int = TINY, **fields: Any) -> Json:
        """Skips the check if the route is not served."""
        if self not in target.memo:
            self._introduce(target)
        self._served(target)
        return self._body(target, prompt, limit) | fields

    def ask(self, target: Target, prompt: str = PROMPT, limit: int = TINY, **fields: Any) -> Answer:
        """Each request is sent once in a run, however many checks look at its answer."""
        return self._once(target, self.body(target, prompt, limit, **fields))

    def seen(self, target: Target) -> list[Answer]:
        """Every answer from this route in the run so far."""
        operation = BY_NAME[self.name].operation
        return [a for a in target.client.history if a.operation and a.operation.id == operation]

    def _introduce(self, target: Target) -> None:
        """Temperature 0 repeats a verdict. Models that reason refuse it, and some refuse `max_tokens`."""
        refused = target.memo[self] = set[str]()
        while (answer := self._once(target, self._body(target))).status in (400, 422):
            named = {name for name in ("temperature", "max_completion_tokens") if name in answer.message}
            if named <= refused:
                break
            refused |= named

    def _served(self, target: Target) -> None:
        accepted(served(model_known(self._once(target, self._body(target)), target)), "a plain request")

    def _body(self, target: Target, prompt: str = PROMPT, limit: int = TINY) -> Json:
        body = {"model": target.model.id, **BY_NAME[self.name].body(prompt, limit), **self.always}
        if "max_completion_tokens" in target.memo[self] and self.name == "chat":
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body if "temperature" in target.memo[self] else body | {"temperature": 0}

    def _once(self, target: Target, body: Json) -> Answer:
        if (key := (self, json.dumps(body))) not in target.memo:
            target.memo[key] = target.call("POST", self.path(target), body)
        answer: Answer = target.memo[key]
        return answer


def served(answer: Answer) -> Answer:
    if answer.status in NOT_SERVED:
        raise Skip(f"{answer.request.url.path} is not served ({answer.status})")
    return answer


def model_known(answer: Answer, target: Target) -> Answer:
    """A misspelt --model gets a 404 too, and must not pass for a route that is not served."""
    model = value_at(answer.sent, "model")
    if answer.status in (400, 404) and model not in target.listed and model in answer.message:
        listed = ", ".join(target.listed) or "nothing"
        raise Inconclusive(f"the server does not know the model {model!r}; it lists {listed}")
    return answer


def judged(answer: Answer, what: str) -> Answer:
    """An answer or a refusal, and not a server that is busy or has failed."""
    if answer.status in BUSY:
        raise Inconclusive(f"{answer.request.url.path} answered {answer.status}: {answer.message}")
    if answer.status >= 500 and answer.status != 501:
        raise unexpected(answer, what)
    return answer


def accepted(answer: Answer, what: str) -> Answer:
    if judged(answer, what).status != 200:
        raise unexpected(answer, what)
    if value_at(answer.sent, "stream") is True:
        return opened(answer)
    answer.expect(answer.is_json and isinstance(answer.json, dict), "the answer is not a JSON object")
    return answer


def offered(answer: Answer, what: str) -> Answer:
    """For a feature that a server or a model may lack, if it says so."""
    if judged(answer, what).status >= 400:
        raise Skip(f"{what} is refused with {answer.status}: {answer.message}")
    return accepted(answer, what)


def unexpected(answer: Answer, what: str) -> Violation:
    cause = f"{what} gets a {answer.status}"
    return Violation(cause if answer.ok else f"{cause}: {answer.message}", answer, cause=cause)


def events(answer: Answer) -> list[Any]:
    return [data for data in answer.bodies if data != DONE]


def items(value: Any, path: str) -> list[Json]:
    """The objects in a list. What is malformed is left to the checks of the types."""
    found = value_at(value, path)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def joined(values: list[Any], path: str) -> str:
    return "".join(text for each in values if isinstance(text := value_at(each, path), str))
