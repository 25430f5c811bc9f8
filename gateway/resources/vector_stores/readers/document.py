"""What a reader gives or raises, and the limits on it."""

from dataclasses import dataclass
from typing import Literal

MAX_TEXT_BYTES = 20 * 2**20
MAX_SECONDS = 300
TOO_MUCH_TEXT = f"the file has more than {MAX_TEXT_BYTES} bytes of text; split it"
OCR = "a scan or a picture needs OCR first"


@dataclass(frozen=True, slots=True)
class Document:
    """A file's text, in Markdown if the file had markup."""

    text: str
    unread: str = ""  # what was left out and why, for the caller


class Unreadable(Exception):
    """No text can be read from the file. The reason is shown to the caller."""

    def __init__(
        self, reason: str, code: Literal["invalid_file", "unsupported_file"] = "invalid_file"
    ) -> None:
        self.reason = reason
        self.code = code
