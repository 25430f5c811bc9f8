from ...gateway.billing import labels
from ...gateway.resources.objects import Storage
from ...gateway.resources.registry import KINDS
from ..call import Call


def storage(call: Call, body: object = None) -> Storage:
    """The calling team's objects. Jobs that it starts take their labels from the headers and `body`."""
    return Storage(call, KINDS, labels.with_body(call.labels, body))
