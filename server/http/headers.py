"""The contract's table of headers."""

from collections.abc import Collection
from datetime import UTC
from email.utils import format_datetime
from itertools import islice
from urllib.parse import quote

from ...gateway import clock
from ...gateway.billing.money import dollars
from ...gateway.billing.ticket import Ticket
from ...gateway.errors import Refusal
from ...gateway.trace import FieldNotes
from ...handlers.call import Call, Notice

MAX_DROPPED_FIELDS = 20
MAX_FIELD_NAME = 64

FOR_PAGES = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def for_answer(call: Call, *, streamed: bool) -> dict[str, str]:
    headers = call.reply_headers | _deprecation(call.notices)
    if ticket := getattr(call, "ticket", None):
        headers |= _ids(ticket)
        if granted := ticket.lowered_max_tokens:
            headers["x-granted-max-tokens"] = str(granted)
        if call.unknown_fields or ticket.trace.fields.dropped:
            headers |= _dropped(call.unknown_fields, ticket.trace.fields)
        if omitted := ticket.trace.fields.omitted_tools:
            headers["x-omitted-tools"] = _listed(dict.fromkeys(omitted))
        if not streamed:
            receipt = ticket.receipt
            headers["x-key-spend"] = dollars(receipt.key_spent)
            if receipt.cost is not None:
                headers["x-response-cost"] = dollars(receipt.cost)
    return headers


def for_refusal(call: Call, refusal: Refusal) -> dict[str, str]:
    headers = call.reply_headers | _deprecation(call.notices)
    if refusal.retry_after is not None:
        headers["retry-after"] = str(refusal.retry_after)
    if refusal.final:
        headers["x-should-retry"] = "false"
    if refusal.status == 401:
        headers["www-authenticate"] = "Bearer"
    if ticket := getattr(call, "ticket", None):
        headers |= _ids(ticket)
        if refusal.status == 429:
            headers["x-key-spend"] = dollars(ticket.receipt.key_spent)
    return headers


def _dropped(unknown: list[str], notes: FieldNotes) -> dict[str, str]:
    names = dict.fromkeys([*notes.dropped, *(name for name in unknown if name not in notes.passed)])
    return {"x-dropped-fields": _listed(names)} if names else {}


def _listed(names: Collection[str]) -> str:
    shown = [_header_text(name) for name in islice(names, MAX_DROPPED_FIELDS)]
    return ", ".join([*shown, "..."] if len(names) > MAX_DROPPED_FIELDS else shown)


def _header_text(name: str) -> str:
    name = name[:MAX_FIELD_NAME]
    while len(encoded := quote(name, safe="[]:")) > MAX_FIELD_NAME:
        name = name[:-1]
    return encoded or "%22%22"


def _ids(ticket: Ticket) -> dict[str, str]:
    return {"inference-id": ticket.id, "x-request-id": ticket.id}


def _deprecation(notices: list[Notice]) -> dict[str, str]:
    """Where several things are deprecated, the earliest dates are sent."""
    if not notices:
        return {}
    headers = {}
    since = min((notice.deprecated_at for notice in notices if notice.deprecated_at), default=None)
    if since and since.timestamp() <= clock.now():
        headers["deprecation"] = f"@{int(since.timestamp())}"
    if sunset := min((notice.sunset_at for notice in notices if notice.sunset_at), default=None):
        headers["sunset"] = format_datetime(sunset.astimezone(UTC), usegmt=True)
    return headers
