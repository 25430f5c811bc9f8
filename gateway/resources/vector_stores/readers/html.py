"""What a browser shows of a page, by html-to-markdown."""

from typing import Any, cast

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from w3lib.encoding import html_body_declared_encoding

from .document import Document, Unreadable
from .pictures import ICON_PIXELS, not_read
from .text import decode, without_data_urls
from .typography import raised

_OPTIONS = ConversionOptions(
    extract_metadata=False,
    compact_tables=True,
    inline_data_media="alt_text_only",
    strip_tags=["a", "b", "strong", "i", "em", "mark", "ins", "u"],  # their marks would split words
    preprocessing=PreprocessingOptions(enabled=False),  # it drops forms, and what it takes for navigation
)


class _Visitor:
    """Writes the elements that the library would drop or mark up, and counts those that cannot be read."""

    def __init__(self) -> None:
        self.unread = 0

    def visit_superscript(self, _: Any, text: str) -> dict[str, str]:
        return _written(raised(text))

    def visit_input(self, node: Any, kind: str, _: str | None, value: str | None) -> dict[str, str]:
        if kind.lower() in ("checkbox", "radio"):
            return _written(" [x] " if "checked" in node.attributes() else " [ ] ")
        return _written(f" {value} " if value and kind.lower() not in ("hidden", "password") else "")

    def visit_image(self, node: Any, source: str, alt: str, _: str | None) -> dict[str, str]:
        sides = [node.attributes().get(name, "").removesuffix("px") for name in ("width", "height")]
        known = [int(side) for side in sides if side.isdecimal() and len(side) < 9]
        is_icon = known and known[0] * known[-1] <= ICON_PIXELS
        self.unread += not (is_icon or source.startswith("cid:"))  # the second is a part of a mail
        return _written(f" {alt} " if alt else "")

    def visit_iframe(self, *_: Any) -> dict[str, str]:
        self.unread += 1
        return _written("")


def _written(text: str) -> dict[str, str]:
    return {"type": "custom", "output": text}


def read_html(data: bytes, charset: str | None = None) -> Document:
    """`charset` outranks the page's own."""
    declared = charset or html_body_declared_encoding(data)
    visitor = _Visitor()
    result = convert(decode(data, declared), _OPTIONS, cast(Any, visitor))
    if any("depth" in str(warning.kind) for warning in result.warnings):
        raise Unreadable("the page's elements are nested past a depth of 1024")
    return Document(without_data_urls(result.content or ""), not_read(visitor.unread))
