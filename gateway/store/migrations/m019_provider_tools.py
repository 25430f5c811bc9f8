"""Secrets that all workers share, and whether a team may use providers' own tools."""

STATEMENTS = (
    "create table secrets (name text primary key, value text not null)",
    "alter table teams add column provider_tools text not null default 'on'",
)
