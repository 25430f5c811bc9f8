"""The tools' prices, as they are published."""

from ....generated.models import ToolOffer
from ...config import Config
from ...config.tools import ToolConfig
from ...store.rows import Team
from .takeover import may_use


def tool_offers(config: Config, team: Team | None) -> list[ToolOffer]:
    """Those that a team may use. Without one, all but the MCP servers that are kept for some teams."""
    offers: list[tuple[ToolOffer, ToolConfig]] = [
        ({"type": name, "perCall": float(settings.price)}, settings)
        for name, settings in config.tools
        if settings
    ]
    offers += [
        ({"type": "mcp", "server": name, "perCall": float(settings.price)}, settings)
        for name, settings in config.mcp_servers.items()
        if team or settings.teams is None
    ]
    return [offer for offer, settings in offers if team is None or may_use(team, settings)]
