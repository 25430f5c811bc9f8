"""`[auth]`, made ready for use."""

from ..config.auth import AuthConfig
from .credentials import scim_token
from .provider import Provider


class Auth:
    """The provider and the SCIM token, where they are configured. Making one checks their secrets."""

    def __init__(self, config: AuthConfig) -> None:
        self.scim_token = scim_token(config.scim) if config.scim else None
        self.provider = Provider(config.oidc) if config.oidc else None
