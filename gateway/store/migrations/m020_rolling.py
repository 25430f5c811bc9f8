"""For each later migration, the oldest release that can still use the store after it."""

STATEMENTS = ("create table usable_by (migration text primary key, oldest text not null)",)
