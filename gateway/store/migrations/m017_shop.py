"""Payments, sign-up links, a suspension's reason, and the terms that a trial loses when it pays."""

_PAID = """select r.team_id from trial_terms r where exists (
    select 1 from top_ups u where u.team_id = r.team_id and u.amount != '0' and substr(u.amount, 1, 1) != '-'
    and u.id > (select min(id) from top_ups where team_id = r.team_id))"""

STATEMENTS = (
    """create table payments (
        id integer primary key, team_id integer not null references teams, checkout_id text not null unique,
        at real not null, author text, amount text not null, state text not null default 'open',
        intent_id text, receipt_url text, paid text not null default '0', refunded text not null default '0',
        disputed text not null default '0', last_reading integer not null default 0,
        applied_reading integer not null default 0)""",
    "create index payments_by_team on payments (team_id, id)",
    "create index payments_by_intent on payments (intent_id) where intent_id is not null",
    "alter table top_ups add column payment_id integer",
    "alter table teams add column suspension_reason text",
    # A sign-up link has an address in place of a person. SQLite cannot make a column optional in place.
    """create table new_links (
        hash text primary key, user_id integer references users, expires_at real not null, email text)""",
    "insert into new_links (hash, user_id, expires_at) select hash, user_id, expires_at from sign_in_links",
    "drop table sign_in_links",
    "alter table new_links rename to sign_in_links",
    # A row outlives its trial, until the team pays.
    """create table trial_terms (
        team_id integer primary key references teams, tpm integer not null, rpm integer not null,
        key_id integer, key_expires_at real)""",
    # A closed trial left no row, so it is known by its name, its cent and its key of one day.
    """insert into trial_terms (team_id, tpm, rpm, key_id, key_expires_at)
    select t.id, 30000, 6, k.id, case when abs(k.expires_at - k.created_at - 86400) < 60 then k.expires_at end
    from teams t join keys k on k.id = (select min(id) from keys where team_id = t.id)
    where t.id in (select team_id from trials)
    or 'credit_at_trial_end:' || cast(t.id as varchar) in (select name from totals)
    or (substr(t.name, 1, 6) = 'trial-' and length(t.name) = 22
        and abs(k.expires_at - k.created_at - 86400) < 60 and abs(k.created_at - t.created_at) < 60
        and (select amount from top_ups where team_id = t.id order by id limit 1) = '10000000000')""",
    f"update teams set tpm = nullif(tpm, 30000), rpm = nullif(rpm, 6) where id in ({_PAID})",
    f"""update keys set expires_at = null where id in (
        select key_id from trial_terms where key_expires_at is not null and team_id in ({_PAID}))""",
    f"delete from trials where team_id in ({_PAID})",
    f"delete from trial_terms where team_id in ({_PAID})",
    "delete from totals where substr(name, 1, 20) = 'credit_at_trial_end:'",
)
