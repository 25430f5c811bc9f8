"""People, their roles, sessions and sign-in links; the record of changes; and the log's client address."""

STATEMENTS = (
    """create table users (
        id integer primary key, email text not null unique, name text, created_at real not null,
        issuer text, subject text, signed_in_at real, disabled_at real, disabled_by text,
        scim_name text, scim_external_id text, scim_deleted_at real)""",
    "create unique index users_by_identity on users (issuer, subject) where subject is not null",
    "create unique index users_by_scim_name on users (lower(scim_name)) where scim_name is not null",
    # Team 0 is the whole deployment. A role that groups gave is kept apart, since each sign-in replaces it.
    """create table roles (
        user_id integer not null references users, team_id integer not null, by_group integer not null,
        role text not null, primary key (user_id, team_id, by_group)) without rowid""",
    "create index roles_by_team on roles (team_id, user_id)",
    """create table sign_in_links (
        hash text primary key, user_id integer not null references users, expires_at real not null)""",
    # SQLite cannot make a column optional in place.
    """create table new_sessions (
        hash text primary key, key_id integer references keys, expires_at real not null,
        user_id integer references users)""",
    "insert into new_sessions (hash, key_id, expires_at) select hash, key_id, expires_at from sessions",
    "drop table sessions",
    "alter table new_sessions rename to sessions",
    "create index sessions_by_key on sessions (key_id, expires_at)",
    "create index sessions_by_user on sessions (user_id, expires_at)",
    # Copies of what `users` and `roles` say of a key's owner, so that reading a key joins neither.
    "alter table keys add column owner text",
    "alter table keys add column owner_left integer not null default 0",
    "create index keys_by_owner on keys (owner_id, id) where owner_id is not null",
    "alter table requests add column client_address text",
    """create table events (
        id integer primary key, at real not null, action text not null, author text not null,
        author_user_id integer, author_key_id integer, address text,
        team_id integer, key_id integer, user_id integer, old_values text, new_values text)""",
    *(
        f"create index events_by_{name} on events ({name}, id) where {name} is not null"
        for name in ("team_id", "key_id", "user_id", "author_user_id", "author_key_id")
    ),
    "create table recorded_config (name text primary key, value text not null)",
)
SQLITE = tuple(
    f"""create trigger events_refuse_{change} before {change} on events
    begin select raise(abort, 'events are never changed'); end"""
    for change in ("update", "delete")
)
POSTGRES = (
    """create function refuse_event_change() returns trigger language plpgsql
    as $$ begin raise exception 'events are never changed'; end $$""",
    """create trigger events_refuse_change before update or delete on events
    for each row execute function refuse_event_change()""",
)
