"""The document itself, through Schemathesis: a check for each operation."""

from functools import partial

from ..check import Check, check
from ..document import Document, Operation, load
from ..fuzzer import Fuzzer
from ..target import Target
from ..validation import validate
from ..verdicts import Skip
from .errors import expect_withheld

MINT = "createAgentKey"


def from_document(document: Document) -> list[Check]:
    return [
        Check(
            f"schema.{operation.id}",
            f"`{operation.method} {operation.path}` answers valid and invalid requests as documented"
            + (", and only with a key." if operation.keyed else "."),
            "baseline" if operation.id in load("baseline").operations else "full",
            partial(_try, operation),
            ("mint",) if operation.id == MINT else (),
        )
        for operation in document.operations.values()
    ]


def _try(operation: Operation, target: Target) -> None:
    if operation.withheld:
        expect_withheld(operation, target)
        if not target.options.managing_key:
            raise Skip("needs --allow manage and --operator-key; it refuses a customer's key")
    if operation.id != MINT:
        Fuzzer(target).try_operation(operation)
        return
    validate(target.minted, target.document)  # a caller may mint three in an hour, so one serves every check
    if not target.minted.ok:
        raise Skip(f"no key was minted ({target.minted.status})")


@check(
    "schema.samples", "Ordinary answers, streams and refusals match the document, on every alias path too."
)
def samples(target: Target) -> None:
    for answer in target.wholes + target.streams + target.utilities + target.refusals() + target.rejected:
        with target.apart():
            validate(answer, target.document)
