"""The pages that need no key."""

from ...gateway.accounts import trials
from ...generated import operations as op
from .._document import served_document
from ..call import Call, Content, handles
from ._pages import page


@handles(op.show_catalog)
async def show_catalog(call: Call[None]) -> Content:
    config = call.deployment.config
    models = call.deployment.models.configured(None)
    return await page(
        call, "catalog", models=models, trial=await _offers_trial(call), discount=config.batches.discount
    )


@handles(op.show_quickstart)
async def show_quickstart(call: Call[None]) -> Content:
    from ...console.quickstart import examples

    deployment = call.deployment
    chatting = (model.id for model in deployment.models.configured(None, "chat"))
    shown = examples(deployment.public_url, next(chatting, "MODEL"))
    return await page(call, "quickstart", examples=shown, trial=await _offers_trial(call))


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
    return await page(call, "reference", reference=reference, find=call.parameters.get("find", "").strip())


@handles(op.get_console_file)
async def get_console_file(call: Call[None, op.GetConsoleFileParameters]) -> Content:
    from ...console.files import static_file

    name, logo = call.parameters["name"], call.deployment.shop.logo
    file = logo if logo and name == "logo" else static_file(name)
    if file is logo:  # an SVG that is opened by itself could run a script
        call.reply_headers["content-security-policy"] = "sandbox"
    # Pages link to each file with a digest of its content.
    call.reply_headers |= {"cache-control": "public, max-age=86400", "x-content-type-options": "nosniff"}
    return Content(file.media_type, file.content)


async def _offers_trial(call: Call) -> bool:
    return await call.deployment.store.read(trials.is_open, call.deployment.config.trial)
