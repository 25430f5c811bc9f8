"""The secrets that `[auth]`, `[mail]` and `[[webhooks]]` name."""

import os

from ..config.auth import ScimConfig
from ..errors import SetupError
from ..upstreams.key_file import KeyFile

LEAST_TOKEN_LENGTH = 32


class Secret:
    """One that is given as `NAME_env` or `NAME_file`. A file is read again when it changes."""

    def __init__(self, where: str, variable: str | None, path: str | None) -> None:
        if bool(variable) == bool(path):
            raise SetupError(f"{where}_env: set either this or {where.rpartition('.')[2]}_file")
        self._file = KeyFile(f"{where}_file", path) if path else None
        self._fixed = os.environ.get(variable or "", "").strip()
        if not self.value():
            raise SetupError(f"{where}_env: {variable} is not set; export it")

    def value(self) -> str:
        return self._file.key() if self._file else self._fixed


def scim_token(config: ScimConfig) -> Secret:
    token = Secret("auth.scim.token", config.token_env, config.token_file)
    if len(token.value()) < LEAST_TOKEN_LENGTH:
        raise SetupError(
            f"auth.scim: the token needs {LEAST_TOKEN_LENGTH} characters; `openssl rand -hex 32` makes one"
        )
    return token
