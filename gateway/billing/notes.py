"""What a ticket records for the log, beside money."""

from collections.abc import Iterable
from typing import cast

from ..errors import Refusal
from ..field_names import loggable
from ..store.rows import NO_LABELS, Entry, Labels, LoweredBy
from ..trace import FieldNotes, Trace
from .claim import Claim
from .holds import Grant


class Notes:
    """The part of a ticket that explains a request. Nothing here changes a hold or a charge."""

    trace: Trace
    labels = NO_LABELS
    _entry: Entry
    _grant: Grant | None = None  # the latest

    @property
    def has_model(self) -> bool:
        return self._entry.model is not None

    def note_labels(self, labels: Labels) -> None:
        self.labels = labels
        self._entry.end_user, self._entry.tags, _ = labels

    def note_model(self, asked: str, model: str) -> None:
        """`asked` must be a name that exists. Any other is the caller's text."""
        self._entry.asked_model, self._entry.model = asked, model

    def note_request(self, model: str, *, streamed: bool, max_tokens: int | None) -> None:
        self._entry.model, self._entry.streamed, self._entry.asked_max_tokens = model, streamed, max_tokens
        self._entry.asked_model = self._entry.asked_model or model

    def note_route(self, model: str, upstream: str) -> None:
        self._entry.model, self._entry.upstream = model, upstream
        self._entry.finish_reason = self._entry.lowered_by = None
        self.trace.fields = FieldNotes()

    def note_client(self, address: str | None) -> None:
        self._entry.client_address = address

    def note_provider_cost(self, cost: int | None) -> None:
        self._entry.provider_cost = cost

    def note_guardrail(self, name: str, action: str) -> bool:
        """False if that is noted already."""
        noted = (self._entry.guardrails or "").replace(",", " ").split()
        if is_new := f"{name}:{action}" not in noted:
            self._entry.guardrails = ",".join([*noted, f"{name}:{action}"])
        return is_new

    def note_first_output(self) -> None:
        self._entry.first_token_ms = self.trace.elapsed_ms

    def note_finish(self, reasons: Iterable[str | None]) -> None:
        """One for each choice."""
        self._entry.finish_reason = ",".join(sorted(set(filter(None, reasons)))) or None

    def adopt_notes(self, step: "Notes") -> None:
        """Takes from a child what the answer's headers tell."""
        self._entry.granted_max_tokens, self._entry.lowered_by = (
            step._entry.granted_max_tokens,
            step._entry.lowered_by,
        )
        self.trace.fields = step.trace.fields

    def _note_grant(self, claim: Claim, grant: Grant) -> None:
        entry, self._grant = self._entry, grant
        if entry.asked_max_tokens:
            entry.granted_max_tokens = grant.affordable
            cause = self._scarcer_funds() if grant.affordable < claim.output_tokens else claim.limited_by
            entry.lowered_by = cause if grant.affordable < entry.asked_max_tokens else None

    def note_funds_exhausted(self) -> None:
        """An answer that had no limit was stopped."""
        self._entry.lowered_by = self._scarcer_funds()

    def _scarcer_funds(self) -> LoweredBy:
        budget = self._grant and self._grant.funds and self._grant.funds.scarcest
        return cast(LoweredBy, f"{budget.kind}_budget") if budget else "credit"

    def _note_refusal(self, refusal: Refusal) -> None:
        entry = self._entry
        entry.status, entry.outcome = refusal.status, "failed" if refusal.status >= 500 else "refused"
        entry.error_code, entry.error_param = refusal.code, loggable(refusal.param)
