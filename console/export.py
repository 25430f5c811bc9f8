"""The request log as CSV, read and sent a page at a time."""

from collections.abc import AsyncGenerator
from functools import partial

from ..gateway.accounts import accounts
from ..gateway.billing.money import dollars
from ..gateway.rates import RATES
from ..gateway.reports import explanations, records
from ..gateway.reports.spreadsheets import BYTE_ORDER_MARK, as_csv
from ..gateway.scope import Scope
from ..gateway.store import log
from ..gateway.store.log import LogFilter
from ..gateway.store.rows import Entry, Key
from ..gateway.store.transaction import Transaction

ROWS_AT_A_TIME = 1000
_COLUMNS = (
    *(
        "at",
        "inference_id",
        "team",
        "key",
        "key_name",
        "operation",
        "model",
        "status",
        "outcome",
        "error_code",
    ),
    *("cost", "write_off", "usage_source", "asked_max_tokens", "granted_max_tokens"),
    *("streamed", "first_token_ms", "duration_ms"),
    *(f"{name}_{part}" for name in RATES for part in ("quantity", "rate")),
    *("tier", "user", "tags", "asked_model", "finish_reason", "lowered_by", "reason", "owner"),
)


async def log_as_csv(scope: Scope, wanted: LogFilter, for_operator: bool) -> AsyncGenerator[bytes]:
    columns = (*_COLUMNS, "upstream", "provider_cost", "client_address") if for_operator else _COLUMNS
    columns += ("refunded", "guardrails")

    def read(after: str | None, tx: Transaction) -> tuple[bytes, str | None]:
        page, key = log.page(tx, wanted, ROWS_AT_A_TIME, after), accounts.key_finder(tx)
        refunds = log.refunds(tx, page.rows)
        cells = (
            _cells(each, key(each.key_id), refunds[each.inference_id], for_operator) for each in page.rows
        )
        rows = (map(each.get, columns) for each in cells)
        return as_csv(rows), page.rows[-1].inference_id if page.has_more else None

    chunk, after = await scope.scan(partial(read, None))
    yield BYTE_ORDER_MARK + as_csv([columns]) + chunk
    while after:
        chunk, after = await scope.scan(partial(read, after))
        yield chunk


def _cells(entry: Entry, key: Key, refunded: int, for_operator: bool) -> dict[str, object]:
    return {
        **records.of_entry(entry, key),
        "key": key.hint,
        "key_name": key.name,
        "tags": entry.tags,
        "refunded": dollars(refunded),
        "reason": explanations.reason(entry, for_operator=for_operator),
        **{f"{name}_quantity": quantity for name, quantity in (entry.usage or {}).items()},
        **{f"{name}_rate": rate for name, rate in (entry.rates or {}).items()},
    }
