"""The source tree's `codegen`, which the installed package leaves out."""

import importlib
import sys
from pathlib import Path
from unittest import mock

CHECKOUT = Path(__file__).parent.parent.parent


def from_codegen(module):
    with mock.patch.object(sys, "path", [*sys.path, str(CHECKOUT)]):
        return importlib.import_module(f"codegen.{module}")
