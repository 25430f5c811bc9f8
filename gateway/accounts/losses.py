"""Losses: the restrictions, budgets and protections that an import cannot carry, each accepted by name."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# Names that speak of a protection, for where names are free, as in a key's metadata.
_PROTECTS = re.compile(
    r"budget|quota|guard|polic|moderation|safety|pii|redact|mask|banned|blocked|denied|deny|reject|enforce"
    r"|allowed_|upperbound|auth|rbac|permission|retention|auto_rotate|_rules|parallel|in_flight"
    r"|limit|(^|_)(max|maximum|require|[io]?tpm|rpm)(_|$)"
)


class Loss(NamedTuple):
    name: str  # by which it is accepted
    text: str


def protects(setting: str) -> bool:
    return bool(_PROTECTS.search(setting.lower()))


def name_of(setting: str) -> str:
    """One word, so that it is safe to paste into a shell."""
    return re.sub(r"\W", "_", setting[:60].lower(), flags=re.ASCII)


def unaccepted(losses: Iterable[Loss], accepted: Iterable[str]) -> str:
    """Their names, with commas between, as they are accepted."""
    given = {name.strip() for each in accepted for name in each.split(",")}
    return ",".join(dict.fromkeys(loss.name for loss in losses if loss.name not in given))
