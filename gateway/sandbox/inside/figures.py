"""Saves the pictures that code shows. It is also the sandbox's backend for matplotlib."""

import importlib
import itertools
import sys
from pathlib import Path
from typing import Any

FOLDER = Path("/tmp/.pictures")
_numbers = itertools.count(1)


def new_picture() -> Path:
    FOLDER.mkdir(exist_ok=True)
    return FOLDER / f"picture-{next(_numbers):03}.png"


def show(*_: object, **__: object) -> None:
    """Saves and closes every open figure, as a notebook does."""
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        try:
            for number in pyplot.get_fignums():
                pyplot.figure(number).savefig(new_picture(), bbox_inches="tight")
        finally:
            pyplot.close("all")


def __getattr__(name: str) -> Any:
    """Only matplotlib asks for the canvas, so code that draws nothing never imports it."""
    if name != "FigureCanvas":
        raise AttributeError(name)
    globals()[name] = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg
    return globals()[name]  # it reads the module's variables too
