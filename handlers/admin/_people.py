"""What the admin API's operations on people and the console's forms share."""

from ...gateway.accounts import links, people, terms
from ...gateway.reports import records
from ...gateway.store.transaction import Transaction
from ...generated.models import AdminInvitation, AdminUser
from ..call import Call


async def invite(call: Call, given: terms.Given) -> AdminInvitation:
    """The link goes only to the person's mailbox: whoever saw it could sign in as them."""
    deployment = call.deployment

    def write(tx: Transaction) -> AdminInvitation:
        person = people.invite(tx, given)
        mailed = links.mail_invitation(tx, person, deployment.config, deployment.public_url)
        return {**records.of_person(tx, person), "mailed": mailed}

    return await call.change(write)


async def edit(call: Call, user_id: str, given: terms.Given) -> AdminUser:
    return await call.change(lambda tx: records.of_person(tx, people.edit(tx, user_id, given)))


async def set_disabled(call: Call, user_id: str, disabled: bool) -> AdminUser:
    return await call.change(lambda tx: records.of_person(tx, people.set_disabled(tx, user_id, disabled)))
