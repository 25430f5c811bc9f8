"""SCIM's Users, for an identity provider."""

from collections.abc import Mapping

from ...gateway.accounts import scim
from ...gateway.limits.json_text import dump_answer
from ...gateway.store.users import Person
from ...generated import operations as op
from ...generated.models import ScimPatch, ScimUserRequest
from ..call import Call, Content, handles

MEDIA_TYPE = "application/scim+json"


@handles(op.get_scim_features)
async def get_scim_features(call: Call[None]) -> Content:
    return _answer(scim.FEATURES)


@handles(op.list_scim_users)
async def list_scim_users(call: Call[None, op.ListScimUsersParameters]) -> Content:
    query, url = call.parameters, call.deployment.public_url
    start, count = int(query.get("startIndex", 1)), int(query.get("count", scim.PAGE_SIZE))
    return _answer(await call.scan(lambda tx: scim.listing(tx, query.get("filter"), start, count, url)))


@handles(op.create_scim_user)
async def create_scim_user(call: Call[ScimUserRequest]) -> Content:
    user = scim.shown(await call.change(scim.create, call.body), call.deployment.public_url)
    call.reply_headers["location"] = user["meta"]["location"]
    return _answer(user, 201)


@handles(op.get_scim_user)
async def get_scim_user(call: Call[None, op.GetScimUserParameters]) -> Content:
    return _user(call, await call.deployment.store.read(scim.find, call.parameters["user_id"]))


@handles(op.replace_scim_user)
async def replace_scim_user(call: Call[ScimUserRequest, op.ReplaceScimUserParameters]) -> Content:
    return _user(call, await call.change(scim.replace, call.parameters["user_id"], call.body))


@handles(op.patch_scim_user)
async def patch_scim_user(call: Call[ScimPatch, op.PatchScimUserParameters]) -> Content:
    return _user(call, await call.change(scim.patch, call.parameters["user_id"], call.body))


@handles(op.delete_scim_user)
async def delete_scim_user(call: Call[None, op.DeleteScimUserParameters]) -> Content:
    await call.change(scim.delete, call.parameters["user_id"])
    return Content(MEDIA_TYPE, b"", 204)


def _user(call: Call, person: Person) -> Content:
    return _answer(scim.shown(person, call.deployment.public_url))


def _answer(body: Mapping[str, object], status: int = 200) -> Content:
    return Content(MEDIA_TYPE, dump_answer(body), status)
