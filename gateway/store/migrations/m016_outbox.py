"""Alerts, the routes that are down, and the outbox of webhooks and mail."""

STATEMENTS = (
    """create table outbox (
        receiver text not null, id text not null, body text not null, expires_at real not null,
        due_at real not null, attempts integer not null default 0, primary key (receiver, id))""",
    "create index outbox_by_expiry on outbox (receiver, expires_at)",
    "create index outbox_by_due on outbox (due_at)",
    """create table alerts (
        topic text not null, crossing text not null, at real not null, pending text,
        primary key (topic, crossing))""",
    "create index pending_alerts on alerts (at) where pending is not null",
    """create table outages (
        route text primary key, since real not null, confirmed_at real not null,
        owes_an_answer integer not null)""",
    "alter table teams add column spent_at_credit text not null default '0'",
    "update teams set spent_at_credit = spent",
)
