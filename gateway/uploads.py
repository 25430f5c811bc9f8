"""A file that a caller has sent."""

from dataclasses import dataclass
from typing import IO


@dataclass(frozen=True, slots=True)
class Upload:
    """Stands in a request's body where the generated models say `bytes`. The server closes it afterwards."""

    name: str  # the caller's own text: never a path, and never trusted
    media_type: str  # as the caller declared it
    size: int
    file: IO[bytes]  # seekable, and on disk unless it is small
