"""What the admin API's operations on people and the console's forms share."""

from ...gateway.accounts import links, people, roles, terms
from ...gateway.reports import records
from ...gateway.store.transaction import Transaction
from ...gateway.store.users import Person
from ...generated.models import AdminInvitation, AdminUser
from ..call import Call


async def invite(call: Call, given: terms.Given) -> AdminInvitation:
    """The link goes only to the person's mailbox: whoever saw it could sign in as them."""
    deployment = call.deployment

    def write(tx: Transaction) -> AdminInvitation:
        person = people.invite(tx, given)
        _check_budget(call, tx, person, given)
        mailed = links.mail_invitation(tx, person, deployment.config, deployment.public_url)
        return {**records.of_person(tx, person), "mailed": mailed}

    return await call.change(write)


async def edit(call: Call, user_id: str, given: terms.Given) -> AdminUser:
    def write(tx: Transaction) -> AdminUser:
        _check_budget(call, tx, person := people.edit(tx, user_id, given), given)
        return records.of_person(tx, person)

    return await call.change(write)


async def set_disabled(call: Call, user_id: str, disabled: bool) -> AdminUser:
    return await call.change(lambda tx: records.of_person(tx, people.set_disabled(tx, user_id, disabled)))


def _check_budget(call: Call, tx: Transaction, person: Person, given: terms.Given) -> None:
    if call.deployment.config.auth.sign_up == "open" and given.get("budget") is not None:
        roles.check_may_bind_stranger(tx, person)
