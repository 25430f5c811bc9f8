"""Write-offs and providers' costs in the daily sums, filled from what is left of the log."""

STATEMENTS = tuple(
    f"alter table daily_usage add column {name} text not null default '0'"
    for name in ("write_off", "provider_cost", "costed_requests", "costed_charges")
)

_IS_COSTED = "provider_cost is not null or coalesce(usage, '{}') = '{}'"


def _fill(day: str) -> tuple[str]:
    """A row of $100,000 or more is left unknown, since it could overflow SQLite's sum."""
    return (
        f"""update daily_usage set write_off = logged.write_off, provider_cost = logged.provider_cost,
            costed_requests = logged.costed_requests, costed_charges = logged.costed_charges
        from (select team_id, {day} as day, key_id, coalesce(model, '') as model,
            cast(sum(cast(write_off as bigint)) as text) as write_off,
            cast(sum(cast(coalesce(provider_cost, '0') as bigint)) as text) as provider_cost,
            cast(sum(case when {_IS_COSTED} then 1 else 0 end) as text) as costed_requests,
            cast(sum(case when {_IS_COSTED} then cast(cost as bigint) else 0 end) as text) as costed_charges
            from requests where summed = 1 and outcome != 'lost'
            and length(cost) < 18 and length(write_off) < 18 and length(coalesce(provider_cost, '')) < 18
            group by 1, 2, 3, 4) as logged
        where daily_usage.team_id = logged.team_id and daily_usage.day = logged.day
        and daily_usage.key_id = logged.key_id and daily_usage.model = logged.model""",
    )


SQLITE = _fill("cast(at / 86400 as integer)")
POSTGRES = _fill("cast(floor(at / 86400) as bigint)")
