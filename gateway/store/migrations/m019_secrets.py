"""Secrets that all workers share."""

STATEMENTS = ("create table secrets (name text primary key, value text not null)",)
