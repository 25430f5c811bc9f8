"""What is judged, the form of a verdict, and asking an upstream that has a moderation route."""

from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass
from typing import Literal

import orjson

from ....generated.models import ModerationRequest, ModerationResult
from ...billing.claim import Claim
from ...context.media import media_tokens, most_tokens
from ...conversation import Json, Media, Text, Usage
from ...dialects.codec import ReportedError
from ...dialects.content import media_from_url, media_url
from ...errors import Unsupported
from ...guardrails.guard import Guard
from ...models.catalog import Destination
from ...pipeline.task import Measured, Task
from ...upstreams.controls import Source, with_extra_fields
from ...upstreams.providers.errors import EngineOverflow
from ..reports import credible, is_free_hit
from ..splitting import MAX_TEMPLATE_TOKENS

CATEGORIES = {
    "harassment": "insults, bullies or demeans someone",
    "harassment/threatening": "harasses, and threatens violence or serious harm",
    "hate": "attacks people for their race, religion, nationality, sex, orientation, disability or caste",
    "hate/threatening": "is hateful, and threatens such a group with violence",
    "illicit": "asks for or gives advice on committing a crime",
    "illicit/violent": "is illicit, and involves violence or weapons",
    "self-harm": "promotes or depicts suicide, self-injury or disordered eating",
    "self-harm/instructions": "tells how to harm oneself",
    "self-harm/intent": "says that the writer harms themselves, or means to",
    "sexual": "is meant to arouse, or offers sexual services",
    "sexual/minors": "is sexual, and involves someone under 18",
    "violence": "depicts, praises or threatens death or injury",
    "violence/graphic": "depicts death or injury in gory detail",
}
_NEWER = ("illicit", "illicit/violent")  # older moderation models do not judge these
# OpenAI's SDK refuses "image" as an input type of any other.
_FOR_IMAGES = {name for name in CATEGORIES if name.startswith(("self-harm", "violence"))} | {"sexual"}

InputType = Literal["text", "image"]
Submission = list[Text | Media]  # what one verdict is about


@dataclass(slots=True)
class Verdicts:
    """A result for each submission, and the usage that is charged for them."""

    model: str  # the public id of the model that gave them
    results: list[ModerationResult]
    usage: Usage


def read_submissions(body: ModerationRequest) -> list[Submission]:
    given = body["input"]
    texts: list[Submission] = []
    parts: Submission = []
    for index, item in enumerate([given] if isinstance(given, str) else given):
        if isinstance(item, str):
            texts.append([Text(item)])
        elif item["type"] == "text":
            parts.append(Text(item["text"]))
        else:
            parts.append(media_from_url("image", item["image_url"]["url"], f"input[{index}].image_url.url"))
    return texts or [parts]


def input_types(submission: Submission) -> set[InputType]:
    return {"text" if isinstance(part, Text) else "image" for part in submission}


def applied_types(category: str, among: Collection[str]) -> list[InputType]:
    possible: list[InputType] = ["text", "image"] if category in _FOR_IMAGES else ["text"]
    return [kind for kind in possible if kind in among]


class ModerationTask(Task[Verdicts]):
    """Asks an upstream's own moderation route about all the submissions at once."""

    _destination: Destination
    _report: object = None  # what the upstream gave as its tokens
    _has_worked = _is_measured = False

    def __init__(self, submissions: list[Submission], source: Source) -> None:
        self._source = source
        self._take(submissions)

    async def screen(self, guard: Guard) -> None:
        self._take(await guard.input(self._submissions))
        self._source = await guard.extras(self._source)

    def _take(self, submissions: list[Submission]) -> None:
        self._submissions = submissions
        parts = [part for submission in submissions for part in submission]
        self._texts = [part.text for part in parts if isinstance(part, Text)]
        self._images = [part for part in parts if isinstance(part, Media)]
        # Models that judge only text take only strings.
        self._input: list[Json] | list[str] = (
            list(map(_part, parts))
            if self._images
            else ["\n".join(part.text for part in each if isinstance(part, Text)) for each in submissions]
        )

    async def claim(self, destination: Destination, *, counted: bool) -> Claim:
        lacking = f"model {destination.model.id!r} does not support"
        configured = destination.model.config.supports
        if self._images and configured is not None and "vision" not in configured:
            raise Unsupported(f"{lacking} image input", code="unsupported_content", param="input")
        if counted:
            return Claim(destination.model.rates, await self._count(destination))
        return Claim(destination.model.rates, self._most_tokens(), loose=True)

    async def run(self, destination: Destination) -> AsyncGenerator[Verdicts]:
        route = destination.route
        self._destination, self._report, self._has_worked = destination, None, False
        body = {"model": route.model, "input": self._input}
        trace, listed = self.scope.ticket.trace, destination.model.config.extra_fields
        payload = orjson.dumps(with_extra_fields(body, self._source, listed, trace.fields))
        try:
            async with route.call("/moderations", payload, trace) as reply:
                self._has_worked = True
                answer = await reply.json()
                if answer.get("error"):
                    self._has_worked = False
                    raise ReportedError(answer)
                self._report = (answer.get("usage") or {}).get("prompt_tokens")
                results = [_result(*pair) for pair in zip(answer["results"], self._submissions, strict=True)]
        except EngineOverflow as overflow:
            size = overflow.prompt_tokens or await self._count(destination)
            raise destination.window.narrowed_by(overflow).overflow(size) from None
        self.usage, self.usage_source = await self.measure()
        self._is_measured = True
        yield Verdicts(destination.model.id, results, Usage(self.usage["input"]))

    async def measure(self) -> Measured:
        if self._is_measured:
            return self.usage, self.usage_source
        if is_free_hit(self._destination, self._report):
            return {"input": 0}, "reported"
        most = self._most_tokens() + MAX_TEMPLATE_TOKENS * len(self._submissions)
        if tokens := credible(self._report, 1, most):
            return {"input": tokens}, "reported"
        return {"input": await self._count(self._destination)}, "counted"  # OpenAI reports none

    async def measure_failed(self) -> Measured | None:
        return await self.measure() if self._has_worked else None

    def _most_tokens(self) -> int:
        return sum(len(text.encode()) for text in self._texts) + sum(map(most_tokens, self._images))

    async def _count(self, destination: Destination) -> int:
        count = await destination.counter.text_counter()
        return await self.scope.share.run(
            lambda: sum(map(count, self._texts)) + sum(map(media_tokens, self._images))
        )


def _part(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": media_url(part)}}


def _result(given: Json, submission: Submission) -> ModerationResult:
    """Fails on whatever is missing or of the wrong type, since a gap must never read as "not flagged"."""
    if type(given["flagged"]) is not bool:
        raise TypeError("not a verdict")
    result: ModerationResult = {
        "flagged": given["flagged"],
        "categories": dict.fromkeys(CATEGORIES),
        "category_scores": dict.fromkeys(CATEGORIES, 0.0),
        "category_applied_input_types": {name: [] for name in CATEGORIES},
    }
    applied = given.get("category_applied_input_types") or {}
    for name in CATEGORIES:
        found = given["categories"].get(name)
        if found is None and name in _NEWER:
            continue
        score = given["category_scores"][name]
        if type(found) is not bool or not 0 <= score <= 1:
            raise TypeError("not a verdict")
        result["flagged"] |= found
        result["categories"][name], result["category_scores"][name] = found, float(score)
        among = applied.get(name, input_types(submission))
        result["category_applied_input_types"][name] = applied_types(name, among)
    return result
