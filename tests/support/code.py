"""What the tests of the code interpreter share."""

import shutil
import subprocess

import pytest

from .gateway import config_for
from .upstream import Call, Reply

_TRIAL = ["bwrap", "--unshare-user", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
HAS_BUBBLEWRAP = bool(shutil.which("bwrap")) and not subprocess.run(_TRIAL, capture_output=True).returncode
needs_bubblewrap = pytest.mark.skipif(not HAS_BUBBLEWRAP, reason="bubblewrap is missing, or cannot run here")
SALES = b"region,amount\nnorth,120\nsouth,80\neast,42\n"
SUM = "import csv\nrows = list(csv.DictReader(open('/mnt/data/sales.csv')))\nsum(int(r['amount']) for r in rows)"
# A picture by the protocol that notebooks use, since matplotlib takes seconds to load.
PICTURE = "class Picture:\n    def _repr_png_(self): return b'\\x89PNG picture'\nPicture()"


def with_sandbox(upstream, **settings):
    tool = {"sandbox": "bubblewrap", "price": "0.03", **settings}
    return config_for(upstream) | {"tools": {"code_interpreter": tool}}


def python(*sources):
    """A reply that calls the code interpreter, once for each."""
    return Reply("", calls=[Call("code_interpreter", {"code": source}) for source in sources])


def results(seen):
    """What the tools have told the model."""
    return [message["content"] for message in seen.body["messages"] if message["role"] == "tool"]


def upload(customer, content=SALES, name="sales.csv"):
    return customer.openai.files.create(file=(name, content), purpose="assistants").id


def code_rows(customer):
    return [row for row in customer.log() if row["model"] == "code_interpreter"]
