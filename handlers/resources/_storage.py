from ...gateway.billing import labels
from ...gateway.dialects.provider_ids import is_signed
from ...gateway.errors import NotFound
from ...gateway.resources import files, provider_files
from ...gateway.resources.objects import Storage
from ...gateway.resources.registry import KINDS
from ..call import Call, Download, Stream


def storage(call: Call, body: object = None) -> Storage:
    """The calling team's objects. Jobs that it starts take their labels from the headers and `body`."""
    return Storage(call, KINDS, labels.with_body(call.labels, body))


async def download(call: Call, file_id: str, container: str | None = None) -> Download | Stream:
    """A stored file, or one that a provider's code has made for the team."""
    if is_signed(file_id):
        call.reply_headers["x-content-type-options"] = "nosniff"
        return Stream(files.UNTYPED, provider_files.content(call, file_id, container))
    stored, content = await files.open_file(storage(call), file_id)
    if container and stored.private.get("container") != container:
        content.close()
        raise NotFound(f"container {container[:100]!r} has no file {file_id!r}")
    return Download(files.UNTYPED, content)
