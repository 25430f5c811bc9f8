"""`[site]` and `[payments]`, made ready for use."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from ..config import Config
from ..errors import NotFound, SetupError
from .stripe_api import Stripe

MAX_LOGO_BYTES = 2**20
_LOGO_TYPES = {
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".webp": "image/webp",
}


class Logo(NamedTuple):
    """The operator's image. Its version is a digest, which links carry so that browsers can cache it."""

    media_type: str
    content: bytes
    version: str


class Shop:
    """Stripe and the logo, where they are configured. Making one checks the secrets and the file."""

    def __init__(self, config: Config) -> None:
        self.logo = _read_logo(Path(config.site.logo)) if config.site.logo else None
        self._stripe = Stripe(config.payments.stripe) if config.payments.stripe else None

    @property
    def stripe(self) -> Stripe:
        if self._stripe is None:
            raise NotFound("this deployment takes no payments", code="payments_disabled")
        return self._stripe


def _read_logo(path: Path) -> Logo:
    if (media_type := _LOGO_TYPES.get(path.suffix.lower())) is None:
        raise SetupError(f"site.logo: should be a file that ends in {', '.join(_LOGO_TYPES)}")
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_LOGO_BYTES + 1)
    except OSError as error:
        raise SetupError(f"site.logo: cannot read the file {path}: {error.strerror}") from None
    if len(content) > MAX_LOGO_BYTES:
        raise SetupError(f"site.logo: {path} is larger than 1 MiB")
    return Logo(media_type, content, hashlib.sha256(content).hexdigest()[:10])
