"""People as SCIM 2.0 reads and changes them (RFC 7644), with the habits of Okta and Entra ID."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ...generated.models import ScimPatch, ScimUser, ScimUserList
from .. import clock
from ..billing.dates import moment
from ..errors import BadRequest, Conflict, NotFound
from ..store import users
from ..store.transaction import Transaction
from ..store.users import Person, ScimAttribute
from . import people, roles
from .terms import check_name

PAGE_SIZE = 100
MAX_PAGE_SIZE = 200
_USER = "urn:ietf:params:scim:schemas:core:2.0:User"
_FILTER = re.compile(r'(username|externalid|emails(?:\[[^\]]*\])?\.value) +eq +(".*")', re.IGNORECASE)
_FILTERED: dict[str, ScimAttribute] = {"username": "username", "externalid": "externalid"}
FEATURES = {
    "schemas": ["urn:ietf:params:scim:schemas:core:2.0:ServiceProviderConfig"],
    "patch": {"supported": True},
    "filter": {"supported": True, "maxResults": MAX_PAGE_SIZE},
    "bulk": {"supported": False, "maxOperations": 0, "maxPayloadSize": 0},
    **{name: {"supported": False} for name in ("changePassword", "sort", "etag")},
    "authenticationSchemes": [
        {"type": "oauthbearertoken", "name": "Bearer token", "description": "The token of [auth.scim]."}
    ],
}

Attributes = dict[str, object]  # by their paths, in lower case


def shown(person: Person, public_url: str) -> ScimUser:
    user: ScimUser = {
        "schemas": [_USER],
        "id": str(person.id),
        "userName": person.scim_name or person.email,
        "emails": [{"value": person.email, "type": "work", "primary": True}],
        "active": not person.disabled_at,
        "meta": {
            "resourceType": "User",
            "created": moment(person.created_at),
            "location": f"{public_url}/scim/v2/Users/{person.id}",
        },
    }
    if person.scim_external_id:
        user["externalId"] = person.scim_external_id
    if person.name:
        user["displayName"] = person.name
    return user


def listing(tx: Transaction, wanted: str | None, start: int, count: int, public_url: str) -> ScimUserList:
    start, count = max(1, start), min(max(0, count), MAX_PAGE_SIZE)
    found, total = users.for_scim(tx, _match(wanted) if wanted else None, start - 1, count)
    return {
        "schemas": ["urn:ietf:params:scim:api:messages:2.0:ListResponse"],
        "totalResults": total,
        "startIndex": start,
        "itemsPerPage": len(found),
        "Resources": [shown(person, public_url) for person in found],
    }


def _match(text: str) -> tuple[ScimAttribute, str]:
    """An unknown filter is refused, or a provider would take the first of all people for a match."""
    if found := _FILTER.fullmatch(text.strip()):
        with suppress(ValueError):
            value = json.loads(found[2]).encode().decode()  # half of a surrogate pair is no text
            return _FILTERED.get(found[1].lower(), "email"), value
    message = 'filter: only userName, externalId or emails.value eq "VALUE" is supported'
    raise BadRequest(message, code="invalid_filter", param="filter")


def find(tx: Transaction, user_id: str) -> Person:
    person = roles.person_numbered(tx, user_id)
    if person is None or person.scim_deleted_at:
        raise NotFound("there is no such person")
    return person


def create(tx: Transaction, body: Mapping[str, object]) -> Person:
    given = {"active": True} | dict(_attributes(body))
    name = _identifier(given, "username") or ""
    if users.for_scim(tx, ("username", name))[1]:
        raise Conflict("a person with that userName is here already", param="userName")
    email = _email(given) or people.read_email(name)
    person = users.with_email(tx, email) or people.add(tx, email)
    if person.scim_name:
        raise Conflict("a person with that address is here already", param="emails")
    return _apply(tx, person, given)


def replace(tx: Transaction, user_id: str, body: Mapping[str, object]) -> Person:
    return _apply(tx, find(tx, user_id), dict(_attributes(body)))


def patch(tx: Transaction, user_id: str, body: ScimPatch) -> Person:
    person, given = find(tx, user_id), Attributes()
    for operation in body["Operations"]:
        kind, path = operation["op"].lower(), operation.get("path")
        value = None if kind == "remove" else operation.get("value")
        attributes = {path: value} if path else value
        if kind not in ("add", "replace", "remove") or not isinstance(attributes, dict):
            message = "each operation is add, replace or remove, with a path or an object of attributes"
            raise BadRequest(message, param="Operations")
        given |= _attributes(attributes)
    return _apply(tx, person, given)


def delete(tx: Transaction, user_id: str) -> None:
    """The address may be given to someone new, so nothing that they had can come back with it."""
    person = people.set_disabled(tx, str(find(tx, user_id).id), True, "scim")
    people.revoke_keys(tx, person)
    with people.changing(tx, person):
        person.scim_deleted_at, person.grants = clock.now(), []
        person.scim_name = person.scim_external_id = person.issuer = person.subject = None


def _attributes(given: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for name, value in given.items():
        path = name.lower().removeprefix(f"{_USER.lower()}:")
        if path in ("name", _USER.lower()) and isinstance(value, dict):
            prefix = "name." if path == "name" else ""
            yield from ((prefix + part.lower(), text) for part, text in value.items())
        elif re.fullmatch(r'emails\[(type eq "work"|primary eq true)\]\.value', path):
            yield "emails", [{"value": value}]
        else:
            yield path, value


def _identifier(given: Attributes, name: str) -> str | None:
    if (value := given.get(name)) in (None, ""):
        return None
    check_name(value if isinstance(value, str) else "", name, people.MAX_EMAIL_LENGTH)
    return str(value)


def _email(given: Attributes) -> str | None:
    listed = given.get("emails")
    emails = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    emails.sort(key=lambda each: (str(each.get("primary")).lower() != "true", each.get("type") != "work"))
    return people.email_in(emails[0].get("value")) if emails else None


def _apply(tx: Transaction, person: Person, given: Attributes) -> Person:
    active = str(given.get("active")).lower()
    if "active" in given and active not in ("true", "false"):
        raise BadRequest("active: must be true or false", param="active")
    name, email = _identifier(given, "username"), _email(given)
    if name and any(other.id != person.id for other in users.for_scim(tx, ("username", name), size=2)[0]):
        name = _unless_leaving(active, "userName")
    if email not in (None, person.email) and users.with_email(tx, email or ""):
        email = _unless_leaving(active, "emails")
    if email not in (None, person.email) and person.role == "operator":
        roles.check_may_admit_operator(tx)  # whoever has the address can ask for a link
    parts = (people.name_in(given.get(f"name.{part}name")) for part in ("given", "family"))
    display = people.name_in(given.get("displayname") or given.get("name.formatted"))
    with people.changing(tx, person):
        person.scim_name, person.email = name or person.scim_name, email or person.email
        person.name = display or person.name or people.name_in(" ".join(filter(None, parts)))
        person.scim_deleted_at = None
        if "externalid" in given:
            person.scim_external_id = _identifier(given, "externalid")
    return people.set_disabled(tx, str(person.id), active == "false", "scim") if "active" in given else person


def _unless_leaving(active: str, attribute: str) -> str | None:
    """A clash of names must not keep a leaver's keys working, so then the old name stays."""
    if active != "false":
        raise Conflict(f"{attribute}: another person has that already", param=attribute)
    return None
