"""What a team's files are called in Google's dialect."""

import re

LIFETIME = 48 * 3600  # as at Google, whose callers therefore delete nothing
_PREFIX = "file-"  # Google's SDK takes only letters and digits from an address
# At any host, since one gateway may be reached by several names. Google's own ids are shorter.
_ADDRESS = re.compile(r"(?:https?://[^?#]+/v1beta/)?files/([0-9a-f]{26})")


def name_of(file_id: str) -> str:
    return f"files/{file_id.removeprefix(_PREFIX)}"


def file_id_of(short_name: str) -> str:
    return _PREFIX + short_name


def file_id_at(uri: str) -> str | None:
    """If the address, or the name, has the form of a stored file's."""
    found = _ADDRESS.fullmatch(uri)
    return file_id_of(found[1]) if found else None
