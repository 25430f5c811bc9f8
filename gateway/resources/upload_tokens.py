"""The token in an upload's address. Google's clients send a file's bytes there without their key."""

import hmac

from ..billing.standing import refusal_if_stopped
from ..deployment import Deployment
from ..errors import Unauthorized
from ..store.rows import Key
from ..store.transaction import Transaction


def token_for(deployment: Deployment, key_id: int | str, upload_id: str) -> str:
    """It stands for that key, in that upload alone."""
    message = f"upload {key_id} {upload_id}".encode(errors="replace")
    return f"{key_id}.{hmac.digest(deployment.secret, message, 'sha256').hex()}"


async def key_behind(deployment: Deployment, token: str, upload_id: str) -> Key:
    key_id = token.partition(".")[0]
    if not (token.isascii() and hmac.compare_digest(token, token_for(deployment, key_id, upload_id))):
        raise Unauthorized("the upload's address is not valid; use it as it was given")
    key = await deployment.store.read(Transaction.key, int(key_id))
    if stopped := refusal_if_stopped(key):
        raise stopped
    return key
