"""How raised text and tables are written, whichever format they came from."""

import re
from collections.abc import Iterable

UNKNOWN = "\ufffd"  # a sign that could not be made out
_RAISED = str.maketrans(
    "0123456789+-−–=()abcdefghijklmnoprstuvwxyz", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ"
)


def raised(text: str) -> str:
    """Words, such as the end of 2nd, stay as they are."""
    return text if re.search(r"[^\W\d]{2}", text) else text.translate(_RAISED)


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(map(_row, [header, ["---"] * len(header), *rows]))


def _row(cells: list[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
