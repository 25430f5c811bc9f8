"""Holds that pass a key's budget or await a report. No bill rests on digests of prompts any more."""

STATEMENTS = (
    "alter table holds add column beyond_budget text not null default '0'",
    "alter table holds add column caller_left integer not null default 0",
    "drop table recent_prompts",
)
