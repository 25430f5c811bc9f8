"""Keys' owners, and budgets for people and for each end user of a key."""

STATEMENTS = (
    "alter table keys add column owner_id integer",
    "alter table keys add column user_budget text",
    "alter table keys add column user_period text",
    """create table budgets (
        subject text primary key, budget text, period text, renews_at real,
        spent text not null, held text not null, uncounted text not null
    ) without rowid""",
    "create index budgets_by_renewal on budgets (renews_at) where renews_at is not null",
    "alter table jobs add column user_is_fixed integer not null default 0",
)
