"""A SQLite store as a large deployment has it after a month: teams, people, keys, their log and its sums."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from tollway.gateway import clock
from tollway.gateway.accounts import accounts, credit, people
from tollway.gateway.store.migrations import m013_label_usage, m022_rollups
from tollway.gateway.store.rows import Team
from tollway.gateway.store.transaction import Transaction
from tollway.gateway.store.usage import DAY

DAYS = 30
MODELS = {"large": 50, "small": 30, "embed": 15, "vision": 4, "rare": 1}  # their shares of requests
OUTCOMES = {"completed": 95, "refused": 3, "failed": 2}
SHOP, SMALL_TEAM = "team-0", "team-1"  # one with end users and tags, and one with two rows
KEYS_FOR_A_PERSON, ROWS_FOR_A_REFUND, TOP_UPS = 5, 1000, 4  # the last for each team

# The ledger would take ten times as long to write the same log, and to add it up.
_SUMS = "count(*), sum(input), 0, sum(output), sum(cost)"
_FROM_DRAWN = (
    """insert into requests (inference_id, at, team_id, key_id, operation, model, streamed, status, outcome,
        error_code, usage, usage_source, rates, cost, write_off, provider_cost, end_user, tags, summed)
    select id, at, team_id, key_id, 'createChatCompletion', model, 0, iif(cost, 200, 503), outcome,
        iif(cost, null, 'upstream_unavailable'),
        iif(cost, json_object('input', input, 'output', output), null),
        iif(cost, 'reported', null), iif(cost, '{"input":"0.60","output":"2.20"}', null),
        cost, 0, nullif(cost * 4 / 5, 0), end_user, tags, 1 from drawn""",
    f"""insert into daily_usage select team_id, cast(at / {DAY} as integer), key_id, model, {_SUMS},
        0, sum(cost * 4 / 5), count(*), sum(cost) from drawn group by 1, 2, 3, 4""",
    f"""insert into labelled_usage select team_id, cast(at / {DAY} as integer), key_id, model, end_user, tags,
        {_SUMS} from drawn where tags is not null group by 1, 2, 3, 4, 5, 6""",
    "drop table drawn",
    *m013_label_usage.SQLITE,
    *(each for each in m022_rollups.SQLITE if each.startswith("insert")),
)


@dataclass(frozen=True)
class Size:
    """How much a store holds, and how much of that is the shop's."""

    rows: int
    teams: int
    keys: int
    shop_tenths: int = 1  # of the log
    shop_keys: int = 10
    end_users: int = 5_000
    tags: tuple[tuple[str, int], ...] = (("project", 20),)  # each with its number of values


def fill(tx: Transaction, size: Size) -> None:
    tx.run("pragma cache_size = -1000000")
    draw = random.Random(0)
    teams = [
        accounts.create_team(tx, f"team-{number}", draw.randint(1, 500) * 10**12)
        for number in range(size.teams)
    ]
    for team in teams * TOP_UPS:
        credit.change(tx, team, 10**12, "top_up")
    for number in range(size.keys):
        team, owner = teams[0 if number < size.shop_keys else 1 + number % (size.teams - 1)], None
        if not number % KEYS_FOR_A_PERSON:
            owner = people.invite(tx, {"email": f"person-{number}@example.com", "team": team.name}).email
        accounts.create_key(tx, team, name=f"service {number}", owner=owner)
    columns = "id, at, team_id, key_id, model, outcome, input, output, cost, end_user, tags"
    tx.run(f"create temp table drawn ({columns})")
    tx.connection.executemany(
        f"insert into drawn values ({', '.join('?' * 11)})", _requests(tx, size, *teams[:2])
    )
    for statement in _FROM_DRAWN:
        tx.run(statement)
    refunded = "select team_id, cost, inference_id from requests where id % ? = 0 and cost != '0'"
    for team_id, cost, inference_id in tx.run(refunded, ROWS_FOR_A_REFUND).fetchall():
        credit.change(tx, tx.team(team_id), int(cost), "refund", inference_id=inference_id)


def _requests(tx: Transaction, size: Size, shop: Team, small: Team) -> Iterator[tuple[object, ...]]:
    """Spread evenly over keys and days, which makes the most sums."""
    draw, now = random.Random(0), clock.now()
    keys = [(row.team_id, row.id) for row in tx.run("select team_id, id from keys order by id")]
    of_shop, of_small = ([key for key in keys if key[0] == team.id] for team in (shop, small))
    others = [key for key in keys if key[0] > small.id]
    models, outcomes = (
        draw.choices(list(each), list(each.values()), k=size.rows) for each in (MODELS, OUTCOMES)
    )
    models[:2] = "large", "large"
    for number, (model, outcome) in enumerate(zip(models, outcomes, strict=True)):
        payer = draw.choice(of_small if number < 2 else of_shop if number % 10 < size.shop_tenths else others)
        at = now - (DAYS - 1) * DAY * (1 - number / size.rows)
        used = (draw.randint(10, 50_000), draw.randint(1, 2_000)) if outcome == "completed" else (0, 0)
        cost, user, tags = used[0] * 600_000 + used[1] * 2_200_000, None, None
        if payer[0] == shop.id:
            user = f"user-{draw.randrange(size.end_users)}"
            tags = ",".join(f"{name}={draw.randrange(values)}" for name, values in size.tags)
        yield f"{draw.getrandbits(128):032x}", at, *payer, model, outcome, *used, cost, user, tags
