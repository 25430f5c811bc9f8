"""A log row in words, for the terminal and the console."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...generated.models import UpstreamAttempt
from ..errors import NotFound
from ..store.log import AWAITED, LogFilter, awaited, endings
from ..store.rows import Entry
from ..store.transaction import Transaction
from . import wording

_LOWERED_BY = {
    "window": "to fit the context window",
    "model_limit": "by the model's output limit",
    "credit": "by the team's credit",
    "key_budget": "by the key's budget",
    "person_budget": "by the key owner's budget",
    "user_budget": "by the end user's budget",
}
STILL_AWAITED = "the caller left; the charge follows when the model has reported its usage"
TALLIED = 10_000  # the most rows that a tally reads


class Tally(NamedTuple):
    """Why the requests that pass a filter did not complete, with the commonest cause first."""

    title: str
    causes: list[tuple[str, int]]


def tally(tx: Transaction, wanted: LogFilter) -> Tally | None:
    """None unless the filter asks for such requests, and finds some."""
    if not wanted.outcomes or "completed" in wanted.outcomes:
        return None
    causes = Counter[str]()
    for ending, count in endings(tx, wanted, TALLIED).items():
        causes[wording.cause(*ending)] += count
    if not (total := causes.total()):
        return None
    title = f"{'The newest ' if total == TALLIED else ''}{total:,} request{'s' * (total > 1)}, by cause"
    return Tally(title, sorted(causes.items(), key=lambda each: (-each[1], each[0])))


def reason(entry: Entry, *, for_operator: bool, with_code: bool = True) -> str | None:
    """Why it did not complete, in a line."""
    if entry.outcome == "completed":
        return None
    if entry.error_code == AWAITED:
        return f"{entry.status} {STILL_AWAITED}" if with_code else STILL_AWAITED.capitalize()
    text = wording.cause(entry.outcome, entry.error_code)
    if with_code:
        text += f": {entry.status} {entry.error_code or entry.outcome}"
    if entry.error_param:
        text += f" at {entry.error_param}"
    if for_operator and entry.attempts and _failed(last := entry.attempts[-1]):
        text += f" ({_answer(last)})"
    return text


def not_logged(tx: Transaction, inference_id: str) -> NotFound:
    """For programs, which would take a row that is not final for the charge."""
    if awaited(tx, inference_id):
        return NotFound(STILL_AWAITED, code=AWAITED)
    return NotFound("the log has no such request; one that is still running is logged when it ends")


def facts(entry: Entry, *, for_operator: bool) -> Iterator[tuple[str, str]]:
    """What was asked for and what happened. Only an operator learns of upstreams."""
    yield "Kind", wording.operation(entry.operation) + (", streamed" if entry.streamed else "")
    yield "Status", reason(entry, for_operator=for_operator) or str(entry.status)
    if entry.asked_model not in (None, entry.model):
        verb = "answered by" if entry.outcome == "completed" else "which led to"
        yield "Model", f"asked for {entry.asked_model}, {verb} {entry.model}"
    elif entry.model:
        yield "Model", entry.model
    if entry.guardrails:
        yield "Guardrails", entry.guardrails.replace(":", " ").replace(",", ", ")
    if entry.finish_reason:
        yield "Ended", wording.FINISHES.get(entry.finish_reason, entry.finish_reason)
    if limit := _output_limit(entry):
        yield "Output limit", limit
    if entry.client_address and for_operator:
        yield "Client", entry.client_address
    if entry.end_user:
        yield "End user", entry.end_user
    if entry.tags:
        yield "Tags", entry.tags.replace(",", ", ")
    if for_operator and entry.upstream:
        yield "Upstream", entry.upstream
    attempts = entry.attempts or []
    for number, attempt in enumerate(attempts, 1):
        if for_operator:
            request_id = f", request {attempt['request_id']}" if "request_id" in attempt else ""
            yield f"Attempt {number}", _answer(attempt) + request_id
        elif len(attempts) > 1:
            yield f"Attempt {number}", "failed" if _failed(attempt) else "answered"


def _failed(attempt: UpstreamAttempt) -> bool:
    return "cause" in attempt or attempt.get("status") != 200


def _answer(attempt: UpstreamAttempt) -> str:
    said = (attempt.get("status"), attempt.get("code"), attempt.get("cause"))
    return f"{attempt['upstream']}: {' '.join(str(each) for each in said if each) or 'no answer'}"


def _output_limit(entry: Entry) -> str | None:
    asked, granted = entry.asked_max_tokens, entry.granted_max_tokens
    cause = _LOWERED_BY[entry.lowered_by] if entry.lowered_by else ""
    if asked is None:
        return f"none was given, and the answer was stopped {cause}" if cause else None
    if granted in (None, asked):
        return f"{asked:,}"
    return f"lowered from {asked:,} to {granted:,} {cause}".strip()
