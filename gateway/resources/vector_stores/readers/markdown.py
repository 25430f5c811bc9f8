"""Writes anydoc's document model as Markdown to search.

anydoc's own Markdown has emphasis inside words, escapes, anchors and the addresses of images. Those split the
words that a search must match, and would be charged as tokens.
"""

from collections.abc import Iterable

import anydoc

from . import typography

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def write_markdown(document: anydoc.Document) -> str:
    notes = [f"[^{note.id}]: {_blocks(note.blocks)}" for note in document.notes]
    return "\n\n".join([_blocks(document.blocks), *notes])


def _blocks(blocks: Iterable[anydoc.Block], between: str = "\n\n") -> str:
    return between.join(filter(None, map(_block, blocks)))


def _block(block: anydoc.Block) -> str:
    if block.list:
        return _list(block.list)
    if block.table:
        return _table(block.table)
    match block.kind:
        case "block_quote":
            return "> " + _blocks(block.blocks or ()).replace("\n", "\n> ")
        case "code_block":
            return f"```{block.lang or ''}\n{(block.text or '').rstrip()}\n```"
        case "math":
            return f"$${block.text}$$"
    text = "".join(map(_inline, block.content or ())).replace("~~~~", "").strip()
    return f"{'#' * block.level} {text}" if block.level and text else text


def _inline(inline: anydoc.Inline) -> str:
    match inline.kind:
        case "link":
            return "".join(map(_inline, inline.content or ()))
        case "image":
            return f" {inline.alt} " if inline.alt else ""
        case "note_ref":
            return f"[^{inline.note_id}]"
        case "line_break":
            return "\n"
        case "math":
            return f"${inline.text}$"
        case "checkbox":
            return "[x] " if inline.checked else "[ ] "
    text = inline.text or ""
    return f"~~{text}~~" if inline.style and inline.style.strike and text.strip() else text


def _list(items: anydoc.List) -> str:
    lines = []
    for number, item in enumerate(items.items, items.start):
        text = _blocks(item.blocks, "\n").replace("\n", "\n   ")
        lines.append(f"{item.marker_label or _marker(items.marker, number)} {text}")
    return "\n".join(lines)


def _marker(kind: str, number: int) -> str:
    if kind == "bullet":
        return "-"
    if kind == "decimal" or not 0 < number < 4000:
        return f"{number}."
    if kind.endswith("alpha"):
        letters = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        letters = ""
        for numeral, value in _ROMAN.items():
            times, number = divmod(number, value)
            letters += numeral * times
    return f"{letters.upper() if kind.startswith('upper') else letters}."


def _table(table: anydoc.Table) -> str:
    rows = _rows(table)
    if table.kind == "layout":
        return "\n\n".join(cell for row in rows for cell in row if cell)
    # Chunks repeat the header, so a title above it must not be taken for it.
    filled = [sum(map(bool, row)) for row in rows[:6]]
    first = next((index for index, count in enumerate(filled) if count > 1), 0)
    if first and filled[first] < 3 and not all(row[0] for row in rows[:first]):
        first = 0
    titles = map("".join, rows[:first])
    return "\n\n".join([*titles, typography.table(rows[first], rows[first + 1 :])]) if rows else ""


def _rows(table: anydoc.Table) -> list[list[str]]:
    """A cell that spans rows is repeated in each, or it would read like a blank one."""
    rows: list[list[str]] = []
    above: list[str] = []
    for slots in table.grid:
        row = [_cell(slot.cell, table) if slot.cell else "" for slot in slots]
        if any(row):
            rows.append(row)
        for index, slot in enumerate(slots):
            if slot.origin_col == index and table.kind == "data":
                row[index] = above[index]
        above = row
    return rows


def _cell(cell: anydoc.Cell, outer: anydoc.Table) -> str:
    """Markdown has no table within a table."""
    if outer.kind == "layout":
        return _blocks(cell.blocks)
    texts = (
        "; ".join(", ".join(filter(None, row)) for row in _rows(block.table))
        if block.table
        else _block(block)
        for block in cell.blocks
    )
    return "\n\n".join(filter(None, texts))
