"""How the server behind a tool is reached: its key, its proxy and the authorities to trust."""

from functools import cache

from ...config.tools import McpServerConfig, WebSearchConfig
from ...identity.credentials import Secret
from ...upstreams.transport.connections import trusting
from ...upstreams.transport.proxies import choose_proxy

_trusting = cache(trusting)  # loading certificates would hold up every call


class Endpoint:
    """Raises SetupError, which names the config key."""

    def __init__(self, where: str, url: str, settings: WebSearchConfig | McpServerConfig) -> None:
        variable, path = settings.api_key_env, settings.api_key_file
        self.key = Secret(f"{where}.api_key", variable, path).value() if variable or path else None
        self.proxy = choose_proxy(where, settings.proxy, url)
        self.context = _trusting(f"{where}.ca_file", settings.ca_file)
