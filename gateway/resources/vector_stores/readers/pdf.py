"""A PDF's text layer, tables, form values and comments, by LiteParse. Its OCR stays off."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from unicodedata import normalize

from liteparse import LiteParse, ParseError
from liteparse.types import FormField, LayoutBlock, LayoutCell, ParsedPage, TextItem, WordBox

from .document import OCR, Document, Unreadable
from .hyphens import line_breaks, rejoined
from .text import HEAD
from .typography import raised, table

STAMP_LENGTH = 100  # a scanner may add this many characters to a page, such as its name and a number
LOGO_SHARE = 0.03  # of a page; a larger picture may hold something to read
MAX_PAGES_NAMED = 30

_SCAN = f"not read; {OCR}"
_PICTURE = "read without pictures, whose text needs OCR first"
_FONT = "perhaps misread, since some characters could not be made out"
_SCRIPT = "perhaps misread, since a PDF may hold Arabic and Indic letters out of order"
_TABLE = "perhaps misread, since a table's rows or columns may have run together"
_TYPESET = "perhaps misread, since formulas and listings lose their layout"
_FORM = "perhaps misread, since a form's values could not be matched with their labels"
_FIGURES = re.compile(r"[-+(]?\d[\d.,]*[%)]?(?: (?!\d{3}\b)[-+(]?\d[\d.,]*[%)]?)+")  # but not 1 250
_MATH_FONT = re.compile(r"CMEX|CMMI|MathExtension|Math$|MT.?Extra")
_LOOSE_CODE = re.compile(r"\w \. ?\w+ \(|\w \.\w+ \(")
_SHAPED = re.compile("[\u0620-\u06d3\u0900-\u0dff\ufb50-\ufdff\ufe70-\ufefc]{2}")
_HALF_FRACTION = re.compile(r"(?<!\w)⁄")  # LiteParse drops a numerator that overlaps its slash
_ATTACHED = re.compile(rb"/Type\s*/EmbeddedFile\b")
_MARKUP = re.compile(r"\\([\\*_`#>+.)|~\[\]-])|<sup>(.*?)</sup>|</?(?:u|sub)>|\*")


def read_pdf(data: bytes) -> Document:
    # LiteParse would hand any other format to LibreOffice.
    if (start := data.find(b"%PDF-", 0, HEAD)) < 0:
        raise Unreadable("the file cannot be read as PDF: it does not start as one")
    pages, breaks = [], []
    doubts = defaultdict[str, list[int]](list)
    for page in _pages(data[start:]):
        text = "\n\n".join(filter(None, (_block(page, block) for block in page.blocks or ())))
        text = "\n\n".join(filter(None, [text, *_left_out(page, text)]))
        for doubt in _doubts(page, text):
            doubts[doubt].append(page.page_num)
        pages.append("\n\n".join(filter(None, [text, "\n".join(_entries(page))])))
        breaks.append(line_breaks([item.text for item in page.text_items]))
    if not any(pages):
        raise Unreadable("the PDF has no text; a scan needs OCR first")
    unread = [f"{_named(numbers, len(pages))} {doubt}" for doubt, numbers in doubts.items()]
    if _ATTACHED.search(data):
        unread.append("the files that are attached to the PDF were not read")
    return Document("\n\n".join(filter(None, rejoined(pages, breaks))), "; ".join(unread))


def _pages(data: bytes) -> Iterator[ParsedPage]:
    parser = LiteParse(
        ocr_enabled=False,
        quiet=True,
        max_pages=2**31 - 1,  # by default it stops at 1,000 without a word
        output_format="markdown",
        image_mode="off",
        extract_links=False,
        keep_headers_footers=True,
        preserve_very_small_text=True,
        extract_blocks=True,
        emit_word_boxes=True,
        extract_annotations=True,
        extract_form_fields=True,
        include_complexity=True,
    )
    try:
        for batch in parser.parse_batches(data):
            yield from batch.result.pages
    except ParseError as error:
        if "password" in str(error):
            raise Unreadable("the PDF needs a password; save a copy without one") from None
        raise


def _block(page: ParsedPage, block: LayoutBlock) -> str:
    if block.kind == "table":
        words = pairwise(word for item in page.text_items for word in item.words)
        raised_words = [(base, word) for base, word in words if _is_raised(word, base)]
        rows = [
            [_cell(cell, raised_words) for cell in row] for row in [block.header, *(block.rows or ())] if row
        ]
        return table(rows[0], rows[1:]) if rows else ""
    if lines := "\n".join(block.lines or ()).rstrip():
        return f"```\n{lines}\n```"
    text = _plain(block.text or "")
    if block.kind == "heading":
        return f"{'#' * (block.level or 1)} {text}"
    return f"{block.marker if block.ordered else '-'} {text}" if block.kind == "list_item" else text


def _plain(markdown: str) -> str:
    """Without emphasis and escapes, which would split the words that a search must match."""
    return _MARKUP.sub(lambda mark: mark[1] or raised(_plain(mark[2] or "")), markdown)


def _cell(cell: LayoutCell, raised_words: list[tuple[WordBox, WordBox]]) -> str:
    """LiteParse marks raised text only outside tables, so here the words' boxes tell."""
    text = cell.text
    for base, word in raised_words:
        if _holds(cell, base):
            for gap in ("", " "):
                text = text.replace(base.text + gap + word.text, base.text + raised(word.text), 1)
    return text


def _is_raised(word: WordBox, before: WordBox) -> bool:
    rise = (before.y + before.height) - (word.y + word.height)
    gap = word.x - (before.x + before.width)
    return word.height < 0.85 * before.height and 0.2 < rise / before.height < 1 and abs(gap) < word.height


def _left_out(page: ParsedPage, text: str) -> list[str]:
    """What the layout has no place for, such as a line that runs up the margin."""
    placed = {index for block in page.blocks or () for index in block.text_item_indices}
    items = [item.text.strip() for index, item in enumerate(page.text_items) if index not in placed]
    letters = _letters(text) if items else ""
    return [item for item in items if _letters(item) not in letters]


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", normalize("NFKC", text))


def _is_filled(field: FormField) -> bool:
    return field.checked is not False and bool(field.selected_options or field.value)


def _entries(page: ParsedPage) -> Iterator[str]:
    """What was typed into the page's fields or onto it, which is no part of its text layer."""
    for field in page.form_fields or ():
        if _is_filled(field):
            yield f"{field.alternate_name or field.name}: {', '.join(field.selected_options) or field.value}"
    for note in page.annotations or ():
        if note.contents and note.subtype not in ("link", "popup", "widget"):
            yield note.contents if note.subtype == "freetext" else f"Comment: {note.contents}"


def _doubts(page: ParsedPage, text: str) -> Iterator[str]:
    """The reasons to think that a person would read more on the page, or something else."""
    signs = page.complexity
    assert signs and signs.layout
    is_drawn = signs.image_block_count or signs.layout.figure_count
    is_covered = signs.full_page_image or signs.image_coverage > 0.5
    is_backdrop = signs.full_page_image and "invisible-text-layer" not in signs.reasons
    if (is_covered and len(text) <= STAMP_LENGTH) or (is_drawn and not text):
        yield _SCAN
    elif is_backdrop or signs.largest_image_coverage > LOGO_SHARE:
        yield _PICTURE
    if _SHAPED.search(text):
        yield _SCRIPT
    elif signs.is_garbled or _HALF_FRACTION.search(text):
        yield _FONT
    if any(_is_crowded(page, block) for block in page.blocks or () if block.kind == "table"):
        yield _TABLE
    if any(_is_typeset(item) for item in page.text_items):
        yield _TYPESET
    names = [field.name for field in page.form_fields or () if _is_filled(field) and not field.alternate_name]
    if any(
        len(name or "") < 3 or _letters(name or "").lower() not in _letters(text).lower() for name in names
    ):
        yield _FORM


def _is_crowded(page: ParsedPage, block: LayoutBlock) -> bool:
    """Whether columns of prose became a table, or two rows or columns became one."""
    rows = [[cell for cell in row if cell.text] for row in [block.header, *(block.rows or ())] if row]
    if block.header and len(rows[0]) < len(block.header) and any(c.text.count(" ") > 6 for c in rows[0]):
        return True

    def has_gap(cell: LayoutCell) -> bool:
        """The lines of a cell that only wraps stand close."""
        items = [item for item in page.text_items if _holds(cell, item)] if " " in cell.text else []
        return any(below.y > above.y + 1.7 * above.height for above, below in pairwise(items))

    return any(
        any(_FIGURES.fullmatch(cell.text) for cell in row) or sum(map(has_gap, row)) > 1 for row in rows
    )


def _holds(cell: LayoutCell, text: TextItem | WordBox) -> bool:
    x, y, box = text.x + text.width / 2, text.y + text.height / 2, cell.bbox
    return box is not None and 0 <= x - box.x <= box.width and 0 <= y - box.y <= box.height


def _is_typeset(item: TextItem) -> bool:
    """A formula is known by its font, and a listing whose letters stand in columns by its loose signs."""
    return bool(_MATH_FONT.search(item.font_name or "") or _LOOSE_CODE.search(item.text))


def _named(numbers: list[int], total: int) -> str:
    named = ", ".join(map(str, numbers[:MAX_PAGES_NAMED])) + (", …" if numbers[MAX_PAGES_NAMED:] else "")
    return f"page {named} of {total} was" if len(numbers) == 1 else f"pages {named} of {total} were"
