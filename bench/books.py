"""A store as a large deployment has it after a month: teams, keys, their log and its sums."""

import random
from dataclasses import dataclass
from itertools import accumulate

from tollway.gateway import clock
from tollway.gateway.accounts import accounts
from tollway.gateway.billing import usage
from tollway.gateway.store.rows import Entry
from tollway.gateway.store.transaction import Transaction
from tollway.gateway.store.usage import DAY, any_unsummed

DAYS = 30
MODELS = {"large": 50, "small": 30, "embed": 15, "vision": 4, "rare": 1}  # their shares of requests
OUTCOMES = {"completed": 95, "refused": 3, "failed": 2}
SHOP, SMALL_TEAM = "team-0", "team-1"  # a tenth of the log, with end users and tags; and two rows
END_USERS = 5_000
_RATES = {"input": "0.60", "output": "2.20"}


@dataclass(frozen=True)
class Size:
    """How much a store holds."""

    rows: int
    teams: int
    keys: int


def fill(tx: Transaction, size: Size) -> None:
    """Requests are spread evenly over keys and days, which makes the most sums."""
    draw, now = random.Random(0), clock.now()
    teams = [
        accounts.create_team(tx, f"team-{number}", draw.randint(1, 500) * 10**12)
        for number in range(size.teams)
    ]
    for number in range(size.keys):
        accounts.create_key(tx, teams[number % size.teams], name=f"service {number}")
    shop, small = teams[:2]
    keys = [(row.team_id, row.id) for row in tx.run("select team_id, id from keys order by id")]
    of_shop, of_small = ([key for key in keys if key[0] == team.id] for team in (shop, small))
    others = [key for key in keys if key[0] > small.id]
    models, outcomes = ((list(each), list(accumulate(each.values()))) for each in (MODELS, OUTCOMES))
    for number in range(size.rows):
        team_id, key_id = draw.choice(of_small if number < 2 else others if number % 10 else of_shop)
        at = now - (DAYS - 1) * DAY * (1 - number / size.rows)
        entry = Entry(f"{draw.getrandbits(128):032x}", at, team_id, key_id, "createChatCompletion")
        [entry.model] = draw.choices(models[0], cum_weights=models[1]) if number >= 2 else ["large"]
        [entry.outcome] = draw.choices(outcomes[0], cum_weights=outcomes[1])
        if entry.outcome == "completed":
            entry.usage = {"input": draw.randint(10, 50_000), "output": draw.randint(1, 2_000)}
            entry.rates, entry.usage_source = _RATES, "reported"
            entry.cost = entry.usage["input"] * 600_000 + entry.usage["output"] * 2_200_000
            entry.provider_cost = entry.cost * 4 // 5
        else:
            entry.status, entry.error_code = 503, "upstream_unavailable"
        if team_id == shop.id:
            entry.end_user, entry.tags = f"user-{draw.randrange(END_USERS)}", f"project={draw.randrange(20)}"
        tx.add_entry(entry)
    while any_unsummed(tx):
        usage.sum_some(tx, 500)
