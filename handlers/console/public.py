"""The pages that need no key, and signing in and out."""

import re

from ...gateway.accounts import sessions
from ...gateway.errors import BadRequest
from ...generated import operations as op
from ...generated.models import ConsoleForm, SignInForm
from .._document import served_document
from ..call import Call, Content, Redirect, handles
from ._pages import go_to, page, root

# Never another site, and nothing that could break a header.
_CONSOLE_PAGE = re.compile(r"/console[/?][!-~]{0,2000}")


@handles(op.show_catalog)
async def show_catalog(call: Call[None]) -> Content:
    config = call.deployment.config
    models = call.deployment.models.configured(None)
    return await page(
        call, "catalog", models=models, trial=config.trial.enabled, discount=config.batches.discount
    )


@handles(op.show_quickstart)
async def show_quickstart(call: Call[None]) -> Content:
    from ...console.quickstart import examples

    deployment = call.deployment
    chatting = (model.id for model in deployment.models.configured(None, "chat"))
    shown = examples(deployment.public_url, next(chatting, "MODEL"))
    return await page(call, "quickstart", examples=shown, trial=deployment.config.trial.enabled)


@handles(op.show_reference)
async def show_reference(call: Call[None, op.ShowReferenceParameters]) -> Content:
    from ...console.reference import Reference

    reference = Reference(served_document(call.deployment))
    if name := call.parameters.get("operation"):
        return await page(
            call, "reference_operation", reference=reference, operation=reference.operation(name)
        )
    if name := call.parameters.get("schema"):
        return await page(
            call, "reference_schema", reference=reference, name=name, schema=reference.schema(name)
        )
    return await page(call, "reference", reference=reference)


@handles(op.get_console_file)
async def get_console_file(call: Call[None, op.GetConsoleFileParameters]) -> Content:
    from ...console.files import static_file

    file = static_file(call.parameters["name"])
    # Pages link to each file with a digest of its content.
    call.reply_headers |= {"cache-control": "public, max-age=86400", "x-content-type-options": "nosniff"}
    return Content(file.media_type, file.content)


@handles(op.show_sign_in)
async def show_sign_in(call: Call[None]) -> Content:
    return await page(call, "sign_in", refusal=None, next="")


@handles(op.sign_in)
async def sign_in(call: Call[SignInForm]) -> Redirect:
    store = call.deployment.store
    token = await store.write(sessions.begin, call.body["key"].strip())
    if call.session:
        await store.write(sessions.end, call.session)
    _set_cookie(call, token, sessions.LIFETIME)
    asked_for = call.body.get("next", "")
    return go_to(call, asked_for if _CONSOLE_PAGE.fullmatch(asked_for) else "/console")


@handles(op.sign_out)
async def sign_out(call: Call[ConsoleForm]) -> Redirect:
    if call.session is None:
        raise BadRequest("a key in a header has no session to end", code="no_session")
    await call.deployment.store.write(sessions.end, call.session)
    _set_cookie(call, "", 0)
    return go_to(call, "/console/sign-in")


def _set_cookie(call: Call, token: str, seconds: int) -> None:
    name = call.deployment.document["components"]["securitySchemes"]["sessionCookie"]["name"]
    secure = "; Secure" if call.deployment.public_url.lower().startswith("https:") else ""
    call.reply_headers["set-cookie"] = (
        f"{name}={token}; Path={root(call)}/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"
    )
