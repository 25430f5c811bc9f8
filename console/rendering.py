"""Pages from templates. Every value is escaped, and no template says otherwise."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from ..gateway.accounts.accounts import OPERATOR_GRANT, OPERATORS, grace_end, team_state
from ..gateway.billing.dates import date_of
from ..gateway.billing.money import dollars, picodollars
from ..gateway.billing.standing import key_state
from ..gateway.rates import RATES
from ..gateway.reports.event_records import ACTION_NAMES, changes
from . import figures, limits
from .faults import with_fault
from .files import static_file
from .spans import spans


def _moment(seconds: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(pattern)


def _query(**parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value}
    return f"?{urlencode(given)}" if given else ""


def _prose(text: str) -> Markup:
    """The document's descriptions put code between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "query": _query,
    "spans": spans,
    "event_names": ACTION_NAMES,
    "static_file": static_file,
    "OPERATOR_GRANT": OPERATOR_GRANT,
    "OPERATORS": OPERATORS,
    "rate_kinds": RATES,
}
_templates.filters |= {
    "usd": figures.usd,
    "tier": figures.tier,
    "exact_usd": figures.exact_usd,
    "brief": figures.brief,
    "grouped": "{:,}".format,
    "span": figures.span,
    "picodollars": picodollars,
    "moment": _moment,
    "date": date_of,
    "dollars": dollars,
    "grace_end": grace_end,
    "key_state": key_state,
    "limits_in_force": limits.in_force,
    "team_state": team_state,
    "changes": changes,
    "prose": _prose,
    "with_fault": with_fault,
    "segment": lambda text: quote(text, safe=""),
}


def render(template: str, values: Mapping[str, object]) -> bytes:
    return _templates.get_template(f"{template}.html.jinja").render(values).encode(errors="replace")
