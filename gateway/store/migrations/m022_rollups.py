"""Coarser copies of the daily sums, and indexes that keep lists quick in a large store."""

STATEMENTS = (
    """create table usage_rollups (
        team_id integer not null, day integer not null, key_id integer not null, model text not null,
        end_user text not null, tags text not null, label text not null, level integer not null,
        requests text not null, input_tokens text not null, cached_tokens text not null,
        output_tokens text not null, cost text not null, write_off text not null, provider_cost text not null,
        costed_requests text not null, costed_charges text not null,
        primary key (level, team_id, day, label, key_id, model, end_user, tags)) without rowid""",
    "create index log_by_team_model on requests (team_id, model, at, id) where summed = 1",
    """create index log_by_team_outcome on requests (team_id, outcome, at, id)
        where summed = 1 and outcome != 'completed'""",
    "create index log_with_tags on requests (at, id, tags) where summed = 1 and tags is not null",
)

_SUMS = ("requests", "input_tokens", "cached_tokens", "output_tokens", "cost")
_ALL_SUMS = (*_SUMS, "write_off", "provider_cost", "costed_requests", "costed_charges")
_BLANK = {"team_id": "0", "key_id": "0", "model": "''", "end_user": "''", "tags": "''", "label": "''"}
_LEVELS = (  # the table, the fields that are kept, and whether it is by month
    ("daily_usage", ("model",), False),
    ("daily_usage", ("team_id", "model"), True),
    ("daily_usage", ("team_id", "key_id"), True),
    ("daily_usage", ("team_id",), False),
    ("label_usage", ("team_id", "label", "end_user", "tags"), True),
    ("daily_usage", ("team_id", "key_id", "model"), True),
    ("daily_usage", ("team_id", "model"), False),
)


def _fill(total: str, month: str) -> tuple[str, ...]:
    statements = []
    for level, (table, kept, is_monthly) in enumerate(_LEVELS, 1):
        day, own = month if is_monthly else "day", _ALL_SUMS if table == "daily_usage" else _SUMS
        fields = (name if name in kept else blank for name, blank in _BLANK.items())
        sums = (total.format(name) if name in own else "'0'" for name in _ALL_SUMS)
        statements.append(
            f"""insert into usage_rollups (level, day, {", ".join((*_BLANK, *_ALL_SUMS))})
            select {level}, {day}, {", ".join((*fields, *sums))} from {table}
            group by {", ".join(kept)}, {day}"""
        )
    return tuple(statements)


# SQLite's sums end at 64 bits, so the last twelve digits are added apart from the others.
_LOW = "sum(cast(substr({0}, -12) as integer))"
_HIGH = f"sum(cast(substr({{0}}, 1, max(0, length({{0}}) - 12)) as integer)) + {_LOW} / {10**12}"
SQLITE = (
    *_fill(
        f"coalesce(nullif(ltrim(printf('%d%012d', {_HIGH}, {_LOW} % {10**12}), '0'), ''), '0')",
        "day + 1 - strftime('%d', day * 86400, 'unixepoch')",
    ),
    # SQLite can group only by sorting, unless an index has the order.
    "create index if not exists daily_usage_by_key on daily_usage (key_id, day, model, requests, cost)",
    # So that looking through a team's log for a rare label reads no rows.
    "drop index log_by_team",
    "create index log_by_team on requests (team_id, at, id, end_user, tags) where summed = 1",
)
POSTGRES = (
    *_fill(
        "cast(sum(cast({} as numeric)) as text)",
        "day + 1 - cast(extract(day from date '1970-01-01' + cast(day as int)) as bigint)",
    ),
    # SQLite's index of that name has the key's other columns already.
    "drop index daily_usage_by_day",
    "create index daily_usage_by_day on daily_usage (day, team_id, key_id, model)",
)
