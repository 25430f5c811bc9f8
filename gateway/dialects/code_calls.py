"""The code interpreter as a model knows it: its function, what a call shows, and links to made files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import quote

from ..conversation import Tool
from .content import arguments_object
from .hosted_tools import HostedCall

NAME = "code_interpreter"
FOLDER = "/mnt/data/"
File = TypeVar("File")


@dataclass(slots=True, frozen=True)
class MadeFile:
    """A stored file that came out of a call."""

    id: str
    name: str  # within FOLDER, unless it is a picture
    is_picture: bool  # the code showed it, as a notebook shows a chart
    picture_url: str = ""  # for a caller who asked for outputs; no model is sent it


@dataclass(slots=True)
class CodeCall(HostedCall):
    """A call of the code interpreter. It has its logs once it has run."""

    container: str = ""
    logs: str | None = None
    files: list[MadeFile] = field(default_factory=list)
    told: str = ""  # what the model read


def code_of(arguments: str) -> str:
    """Empty if there is none. A model may misname the one argument."""
    fields = arguments_object(arguments)
    code = next(iter(fields.values())) if len(fields) == 1 else fields.get("code")
    return code if isinstance(code, str) and "invalid_json" not in fields else ""


def function(file_names: Sequence[str]) -> Tool:
    notes = [
        "Runs Python, and returns what it prints and the value of its last line. Variables last until your "
        "answer ends. There is no network, and no package can be installed. Charts that matplotlib shows go "
        f"to the user. To give the user a file, save it in {FOLDER} and link to it as "
        f"[name](sandbox:{FOLDER}name)."
    ]
    if file_names:
        notes += ["The user's files:", *(FOLDER + name for name in file_names)]
    code = {"type": "string", "description": "Python source."}
    return Tool(
        NAME, "\n".join(notes), {"type": "object", "properties": {"code": code}, "required": ["code"]}
    )


def show(logs: str, files: Sequence[MadeFile] = (), notes: Sequence[str] = ()) -> str:
    """What the model reads. The logs come last, since a long result loses its end."""
    lines = [f"[{note}]" for note in notes]
    lines += [
        "[A picture was shown to the user.]" if file.is_picture else f"[Saved {FOLDER}{file.name}]"
        for file in files
    ]
    return "\n".join([*lines, logs] if logs else lines) or "[No output.]"


def links_in(text: str, files: Mapping[str, File]) -> Iterator[tuple[re.Match[str], File]]:
    """Each mention of one of these files, by name. A link to one that was never made stays plain text."""
    if files and FOLDER in text:
        spelled = {quote(name): file for name, file in files.items()} | dict(files)
        names = "|".join(map(re.escape, sorted(spelled, key=len, reverse=True)))
        for match in re.finditer(rf"(?:sandbox:)?{FOLDER}({names})(?![./-]?[A-Za-z0-9_])", text):
            yield match, spelled[match[1]]
