"""The SQL of people: who they are, their roles, and their sign-in links."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from .management import Page
from .rows import person_scope
from .transaction import Transaction

Role = Literal[
    "member", "admin", "auditor", "operator"
]  # within a team or the deployment, the later outranks
EVERYWHERE = 0  # in place of a team's id, for a role over the whole deployment
_RANK = {"member": 0, "admin": 1, "auditor": 2, "operator": 3}


@dataclass(frozen=True, slots=True)
class Grant:
    """One role of a person."""

    team_id: int
    team: str | None
    role: Role
    by_group: bool


@dataclass(slots=True)
class Person:
    """Someone who signs in to the console, and may own keys."""

    id: int
    email: str  # in lower case
    name: str | None
    created_at: float
    issuer: str | None  # with `subject`, who they are at an identity provider
    subject: str | None
    signed_in_at: float | None
    disabled_at: float | None
    disabled_by: Literal["operator", "scim"] | None
    scim_name: str | None
    scim_external_id: str | None
    scim_deleted_at: float | None
    grants: list[Grant] = field(default_factory=list)  # by team, and then by rank

    @property
    def role(self) -> Role | None:
        """Over the whole deployment."""
        return {grant.team_id: grant.role for grant in self.grants}.get(EVERYWHERE)

    @property
    def teams(self) -> dict[str, Role]:
        return {grant.team: grant.role for grant in self.grants if grant.team}


_COLUMNS = [each.name for each in fields(Person) if each.name != "grants"]
_SELECT = f"select {', '.join(_COLUMNS)} from users"


def highest(roles: Iterable[Role]) -> Role:
    return max(roles, key=_RANK.__getitem__)


def _people(tx: Transaction, rest: str, *values: object) -> list[Person]:
    values = tuple(each.replace("\0", "\1") if isinstance(each, str) else each for each in values)
    people = {row.id: Person(*row) for row in tx.run(f"{_SELECT} {rest}", *values).fetchall()}
    statement = f"""select r.user_id, r.team_id, t.name, r.role, r.by_group
        from roles r left join teams t on t.id = r.team_id
        where r.user_id in ({", ".join("?" * len(people))}) and t.deleted_at is null"""
    rows: list[Any] = tx.run(statement, *people).fetchall() if people else []
    for row in sorted(rows, key=lambda row: (row.name or "", _RANK[row.role])):
        people[row.user_id].grants.append(Grant(row.team_id, row.name, row.role, bool(row.by_group)))
    return list(people.values())


def _one(tx: Transaction, condition: str, *values: object) -> Person | None:
    return next(iter(_people(tx, f"where {condition}", *values)), None)


def numbered(tx: Transaction, user_id: int) -> Person | None:
    return _one(tx, "id = ?", user_id)


def with_email(tx: Transaction, email: str) -> Person | None:
    return _one(tx, "email = ?", email)


def with_identity(tx: Transaction, issuer: str, subject: str) -> Person | None:
    return _one(tx, "issuer = ? and subject = ?", issuer, subject)


def of_session(tx: Transaction, digest: str, now: float) -> Person | None:
    return _one(tx, "id = (select user_id from sessions where hash = ? and expires_at > ?)", digest, now)


def page(tx: Transaction, team_id: int | None, size: int, after: str = "", find: str = "") -> Page[Person]:
    """By address. `find` is a part of an address or a name."""
    position = "instr" if tx.dialect == "sqlite" else "strpos"
    rest = f"where email > ? and {position}(lower(email || ' ' || coalesce(name, '')), lower(?)) > 0"
    if team_id is not None:
        rest += f" and id in (select user_id from roles where team_id = {team_id:d})"
    people = _people(tx, f"{rest} order by email limit ?", after, find, size + 1)
    return Page(people[:size], len(people) > size)


ScimAttribute = Literal["username", "externalid", "email"]
_SCIM_MATCHES = {
    "username": "(lower(scim_name) = lower(?) or (scim_name is null and email = lower(?)))",
    "externalid": "scim_external_id = ?",
    "email": "email = lower(?)",
}


def for_scim(
    tx: Transaction, match: tuple[ScimAttribute, str] | None, skip: int = 0, size: int = 1
) -> tuple[list[Person], int]:
    """A page of those whom SCIM has not deleted, and how many match in all."""
    where, values = "where scim_deleted_at is null", []
    if match:
        where += f" and {_SCIM_MATCHES[match[0]]}"
        values = [match[1].replace("\0", "\1")] * where.count("?")
    total = tx.one(f"select count(*) as found from users {where}", *values).found
    return _people(tx, f"{where} order by id limit ? offset ?", *values, size, skip), int(total)


def add(tx: Transaction, email: str, now: float) -> Person:
    statement = f"insert into users (email, created_at) values (?, ?) returning {', '.join(_COLUMNS)}"
    person = Person(*tx.one(statement, email, now))
    tx.note_new(person_scope(person.id))
    return person


def save(tx: Transaction, person: Person) -> None:
    """With their roles."""
    changed = _COLUMNS[1:]
    tx.run(
        f"update users set {', '.join(f'{name} = ?' for name in changed)} where id = ?",
        *(getattr(person, name) for name in changed),
        person.id,
    )
    person.grants.sort(key=lambda grant: (grant.team or "", _RANK[grant.role]))
    tx.run("delete from roles where user_id = ?", person.id)
    for grant in person.grants:
        tx.run(
            "insert into roles (user_id, team_id, by_group, role) values (?, ?, ?, ?)",
            *(person.id, grant.team_id, int(grant.by_group), grant.role),
        )


def addresses(tx: Transaction, user_id: int | None, team_id: int | None, operators: bool) -> list[str]:
    statement = """select email from users where disabled_at is null and (id = ? or id in (
        select user_id from roles
        where (team_id = ? and role = 'admin') or (team_id = ? and role = 'operator'))) order by email"""
    return [
        row.email for row in tx.run(statement, user_id or -1, team_id or -1, EVERYWHERE if operators else -1)
    ]


def add_link(tx: Transaction, digest: str, holder: int | str, expires_at: float, now: float) -> None:
    """`holder` is a person's id; or an address, for a link that signs up."""
    tx.run("delete from sign_in_links where expires_at <= ?", now)
    column = "email" if isinstance(holder, str) else "user_id"
    tx.run(
        f"insert into sign_in_links (hash, {column}, expires_at) values (?, ?, ?)", digest, holder, expires_at
    )


def address_of_link(tx: Transaction, digest: str, now: float) -> str | None:
    row = tx.one("select email from sign_in_links where hash = ? and expires_at > ?", digest, now)
    return row.email if row else None


def of_link(tx: Transaction, digest: str, now: float) -> Person | None:
    return _one(tx, "id = (select user_id from sign_in_links where hash = ? and expires_at > ?)", digest, now)


def remove_links(tx: Transaction, user_id: int) -> None:
    statement = (
        "delete from sign_in_links where user_id = ? or email = (select email from users where id = ?)"
    )
    tx.run(statement, user_id, user_id)
