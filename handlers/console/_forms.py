"""What the console's forms share."""

import secrets
from collections.abc import Iterable, Mapping

from ...gateway.accounts import accounts, terms
from ...gateway.errors import BadRequest
from ..call import Call, Content
from ._pages import page


def typed(form: Mapping[str, object], lifted_if_empty: Iterable[str] = ()) -> terms.Given:
    """Without the spaces that pasting leaves."""
    filled = {name: str(value).strip() for name, value in form.items()}
    return dict.fromkeys(lifted_if_empty) | {name: value for name, value in filled.items() if value}


def secret_of_form(call: Call[Mapping[str, object]], subject: str) -> str | None:
    """A form that is sent twice gives one secret, so a double click shows the key that the first click made.

    The store has neither the session's token nor the nonce, so it cannot give the secret away.
    """
    if not (call.session and call.body.get("nonce")):
        return None
    return accounts.new_secret(repr((call.session, subject, sorted(call.body.items()))))


async def form_page(
    call: Call, template: str, problem: BadRequest | None, form: str, **values: object
) -> Content:
    """`form` names the one that was refused, which keeps what was typed into it."""
    return await page(
        call,
        template,
        400 if problem else 200,
        problem=problem,
        entered={form: call.body} if problem else {},
        nonce=secrets.token_hex(16),
        model_ids=list(call.deployment.catalog.models),
        **values,
    )
