"""The process that runs the code, one call after another in one namespace, as a notebook's cells."""

import ast
import contextlib
import importlib
import json
import linecache
import os
import sys
import traceback
import types
from typing import Any

from . import figures


def serve(calls: int, done: int) -> None:
    """Reads a line of JSON for each call, and writes a byte when it has run."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")  # where pickle looks for its functions
    vars(main)["display"] = _display  # which code for a notebook takes for granted
    pid = os.getpid()
    for number, line in enumerate(os.fdopen(calls, "rb"), 1):
        importlib.invalidate_caches()
        # Anew, since the code may have closed or replaced them.
        sys.stdout, sys.stderr = (os.fdopen(each, "w", buffering=1, closefd=False) for each in (1, 2))
        try:
            _run(json.loads(line), f"<call {number}>", vars(main))
        except BaseException as error:
            _report(error)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if os.getpid() != pid:  # the code forked, and its child ran on to the end
            return
        os.write(done, b".")


def _run(code: str, name: str, namespace: dict[str, Any]) -> None:
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    tree = compile(code, name, "exec", ast.PyCF_ONLY_AST)
    assert isinstance(tree, ast.Module)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    try:
        exec(compile(tree, name, "exec"), namespace)
        if isinstance(last, ast.Expr):
            _display(eval(compile(ast.Expression(last.value), name, "eval"), namespace))
    finally:
        figures.show()


def _display(*values: Any) -> None:
    for value in values:
        if hasattr(type(value), "_repr_png_") and isinstance(png := value._repr_png_(), bytes):
            figures.new_picture().write_bytes(png)
        elif value is not None:
            print(repr(value))


def _report(error: BaseException) -> None:
    if isinstance(error, SystemExit) and not error.code:
        return
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    with os.fdopen(2, "w", errors="replace", closefd=False) as stream:
        traceback.print_exception(type(error), error, frames, file=stream)
