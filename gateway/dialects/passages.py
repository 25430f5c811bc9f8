"""`file_search` in no dialect: its definition, the passages that it finds, and their citations."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..conversation import Json, Text, Tool, ToolCall

TOOL = Tool(
    "file_search",
    "Searches the user's files, and gives the passages that match best. Each passage starts with a marker "
    "such as 【0:1†source】. When you use a passage, copy its marker right after the statement it supports.",
    {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "A question, or a few key words."}},
        "required": ["query"],
    },
)
NOT_SHOWN = "The passages are no longer shown. Search again if you need them."
MARKER = re.compile(r"【(w?\d{1,9}:\d{1,9})†[^【】]{0,300}】")
MARKER_START = re.compile(r"【w?(\d{1,9}(:(\d{1,9}(†[^【】]{0,300})?)?)?)?\Z")


@dataclass(slots=True, frozen=True)
class Passage:
    """A piece of a file that a search found."""

    file_id: str
    filename: str
    text: str
    score: float = 0
    attributes: Json | None = None


@dataclass(slots=True, frozen=True)
class Citation:
    """The passage that supports the text before `index`."""

    index: int
    passage: Passage


@dataclass(slots=True)
class CitedText(Text):
    """A model's text, with its markers taken out."""

    citations: list[Citation] = field(default_factory=list)


@dataclass(slots=True)
class SearchCall(ToolCall):
    """A call that the gateway answers itself."""

    query: str = ""
    passages: list[Passage] | None = None  # None until it has run, and if it could not


def labelled(search: int, passages: Iterable[Passage]) -> dict[str, Passage]:
    """By what their markers hold: the search's number in the conversation, and the rank."""
    return {f"{search}:{rank}": passage for rank, passage in enumerate(passages)}


def show(search: int, passages: Iterable[Passage]) -> str:
    """What the model reads of a search."""
    found = labelled(search, passages).items()
    shown = "\n\n".join(f"【{label}†source】 {each.filename}\n{each.text}" for label, each in found)
    return shown or "No passage matches."
