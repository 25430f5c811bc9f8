"""A refusal's body, as Cohere's SDK reads it."""

from ....generated.models import CohereError
from ...errors import Refusal


def for_cohere(refusal: Refusal) -> CohereError:
    error: CohereError = {"message": refusal.message, "code": refusal.code}
    if refusal.param:
        error["param"] = refusal.param
    return error
