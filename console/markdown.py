"""A model's Markdown as a list of pieces, from which the playground makes elements and text nodes.

No HTML is made or parsed, so a model's text cannot become markup.
"""

from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..generated.models import MarkdownPiece

# An image would be fetched unasked, so it stays a link.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
_LINKED = ("https://", "http://", "mailto:")
_END: MarkdownPiece = {"kind": "close"}


def pieces(text: str) -> list[MarkdownPiece]:
    """Empty if it is nested so deeply that the parser would leave some of it out."""
    tokens = _PARSER.parse(text)
    if any(token.level >= _PARSER.options["maxNesting"] - 1 for token in tokens):
        return []
    return list(_pieces(tokens))


def _pieces(tokens: Iterable[Token]) -> Iterator[MarkdownPiece]:
    for token in tokens:
        if token.hidden:  # the paragraphs of a tight list
            continue
        if token.type == "inline":
            yield from _pieces(token.children or ())
        elif token.nesting:
            yield _opening(token) if token.nesting > 0 else _END
        elif token.type in ("fence", "code_block"):
            yield from _element("pre", token.content)
        elif token.tag:  # inline code, a line break or a rule
            yield from _element(token.tag, token.content)
        else:
            yield {"kind": "text", "text": token.content}


def _element(tag: str, text: str) -> list[MarkdownPiece]:
    return [{"kind": "open", "tag": tag}, {"kind": "text", "text": text}, _END]


def _opening(token: Token) -> MarkdownPiece:
    piece: MarkdownPiece = {"kind": "open", "tag": token.tag}
    if (address := str(token.attrs.get("href", ""))).lower().startswith(_LINKED):
        piece["href"] = address
    if "start" in token.attrs:
        piece["start"] = int(token.attrs["start"])
    return piece
