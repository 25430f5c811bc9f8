"""What the console's forms share."""

import secrets
from collections.abc import Mapping
from functools import partial

from ...gateway.accounts import accounts, key_search, terms
from ...gateway.errors import Refusal
from ..call import Call, Content
from ._pages import page


def typed(form: Mapping[str, object]) -> terms.Given:
    """Without the spaces that pasting leaves, and with commas between the boxes that are ticked."""
    filled = {
        name: (", ".join(map(str, value)) if isinstance(value, list) else str(value)).strip()
        for name, value in form.items()
    }
    return {name: value for name, value in filled.items() if value}


def sent(call: Call) -> Mapping[str, object]:
    """The fields of whichever form the call brought."""
    return call.body if isinstance(call.body, Mapping) else {}


def secret_of_form(call: Call[Mapping[str, object]], subject: str) -> str | None:
    """A form that is sent twice gives one secret, so a double click shows the key that the first click made.

    The store has neither the session's token nor the nonce, so it cannot give the secret away.
    """
    if not (call.session and call.body.get("nonce")):
        return None
    return accounts.new_secret(repr((call.session, subject, sorted(call.body.items()))))


async def form_page(
    call: Call, template: str, problem: Refusal | None, form: str, **values: object
) -> Content:
    """`form` names the one that was refused, which keeps what was typed into it."""
    return await page(
        call,
        template,
        problem.status if problem else 200,
        problem=problem,
        entered={form: {name: key_search.without_secrets(text) for name, text in typed(sent(call)).items()}}
        if problem
        else {},
        nonce=secrets.token_hex(16),
        model_ids=list(call.deployment.catalog.models),
        has_no_model=partial(accounts.has_no_model, ids=call.deployment.models.ids()),
        **values,
    )
