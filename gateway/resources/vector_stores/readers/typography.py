"""How raised text and tables are written, whichever format they came from."""

from collections.abc import Iterable

_RAISED = str.maketrans("0123456789+-−–=()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ⁿ")


def raised(text: str) -> str:
    """Of the same length. Words, such as the end of 2nd, stay as they are."""
    return text if any(word.isalpha() and word != "n" for word in text.split()) else text.translate(_RAISED)


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(map(_row, [header, ["---"] * len(header), *rows]))


def _row(cells: list[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
