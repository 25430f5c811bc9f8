"""Signing requests to AWS, for Bedrock."""

import asyncio
import ssl
import time
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from ... import extras
from ...config import UpstreamConfig
from ...errors import SetupError
from ...limits.limiter import HEAVY
from ..transport.connections import authorities
from .signing import SIGN_IN_TIMEOUT, RenewingSigner

# botocore renews temporary credentials when it is asked for them in their last 15 minutes.
ASK_EVERY = 60


class AwsSignature(RenewingSigner[Any]):
    """Signature Version 4, with a profile's credentials or else those of AWS's default chain."""

    def __init__(self, upstream_name: str, config: UpstreamConfig) -> None:
        where = f"upstreams.{upstream_name}"
        extras.require({"bedrock": f"{where}: Bedrock without an API key"})
        super().__init__(upstream_name)
        from botocore.exceptions import BotoCoreError

        self._config = config
        self._renewable: Any = None
        if config.credentials_file and not Path(config.credentials_file).expanduser().is_file():
            raise SetupError(f"{where}.credentials_file: there is no file {config.credentials_file}")
        try:
            self._session().get_scoped_config()
        except BotoCoreError as error:
            raise SetupError(f"{where}: {error}; check aws_profile and credentials_file") from None

    async def sign(self, request: httpx.Request) -> None:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        # AWS demands a signature over its own headers. Others are left free for a proxy to change.
        headers = {name: value for name, value in request.headers.items() if name.startswith("x-amz")}
        signed = AWSRequest(request.method, str(request.url), headers, request.content)
        sign = SigV4Auth(await self.credential(), "bedrock", self._config.region).add_auth
        if len(request.content) > HEAVY:
            await asyncio.to_thread(sign, signed)  # it hashes the body
        else:
            sign(signed)
        request.headers.update(dict(signed.headers))

    def _session(self) -> Any:
        from botocore.config import Config
        from botocore.session import Session

        # With a profile named, botocore passes over the keys in the environment.
        file = self._config.credentials_file
        session = Session(profile=self._config.aws_profile or ("default" if file else None))
        session.set_config_variable("region", self._config.region)
        if file:
            session.set_config_variable("credentials_file", file)
        if self._config.ca_file:
            session.set_config_variable("ca_bundle", self._ca_bundle)
        proxy = self._config.proxy  # without one, botocore follows the usual variables
        network = Config(
            proxies=None if proxy is None else {"https": proxy} if proxy else {},
            connect_timeout=SIGN_IN_TIMEOUT,
            read_timeout=SIGN_IN_TIMEOUT,
            retries={"total_max_attempts": 1},
        )
        session.set_default_client_config(network)
        return session

    @cached_property
    def _ca_bundle(self) -> str:
        """botocore trusts one file alone, so this has the usual authorities as well as `ca_file`'s."""
        self._folder = TemporaryDirectory()  # removed along with this object
        certificates = authorities(self._name, self._config).get_ca_certs(binary_form=True)
        bundle = Path(self._folder.name, "authorities.pem")
        bundle.write_text("".join(map(ssl.DER_cert_to_PEM_cert, certificates)))
        return str(bundle)

    def _sign_in(self) -> tuple[Any, float]:
        from botocore import exceptions
        from botocore.credentials import RefreshableCredentials

        try:
            credentials = self._renewable
            if credentials is None:  # fixed keys are read anew each time, since their file may be rewritten
                credentials = self._session().get_credentials()
            if credentials is None:
                raise exceptions.NoCredentialsError
            frozen = credentials.get_frozen_credentials()
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            throttled = "Throttling" in error.response["Error"].get("Code", "")
            raise self._failure(error, temporary=status >= 500 or throttled) from None
        except (exceptions.BotoCoreError, OSError, RuntimeError, ValueError) as error:
            unreachable = (
                exceptions.ConnectionError,
                exceptions.HTTPClientError,
                exceptions.CredentialRetrievalError,
            )
            raise self._failure(error, temporary=isinstance(error, unreachable)) from None
        self._renewable = credentials if isinstance(credentials, RefreshableCredentials) else None
        return frozen, time.time() + ASK_EVERY
