"""The types of the config file's values, and the keys that only one kind of upstream takes."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, HttpUrl, ValidationError


def _midnight(value: object) -> object:
    return datetime.combine(value, time()) if type(value) is date else value


def _web_address(url: str) -> str:
    url = url.strip()
    # To a browser, a host that ends in a number is a bad IPv4 address. To Docker, `llama3.1` is a name.
    checked = re.sub(r"^(\w+://[\w.-]*[A-Za-z][\w.-]*\.\d+)(?=[:/]|$)", r"\1x", url)
    try:
        if HttpUrl(checked).password:
            raise ValueError("should hold no password; name the key's variable in api_key_env")
    except ValidationError:
        raise ValueError("should be an address such as http://127.0.0.1:8000/v1") from None
    address, mark, query = url.partition("?")
    return address.rstrip("/") + mark + query


def _teams(names: list[str]) -> list[str]:
    if "*" in names:
        raise ValueError('"*" is no team; remove this key to mean them all')
    return names


def _origin(origin: str) -> str:
    """As a browser writes it."""
    origin = origin.strip().lower().removesuffix("/")
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9.:_\[\]-]+", origin):
        raise ValueError('should be "*", or an origin with no path, such as https://app.example')
    return origin.removesuffix({"https": ":443", "http": ":80"}.get(origin.partition(":")[0], ""))


def proxy_address(url: str) -> str:
    """The error never quotes the address, which may hold a password."""
    url = url.strip()
    try:
        parsed = HttpUrl(url if "://" in url else f"http://{url}")
    except ValidationError:
        parsed = None
    if parsed is None or parsed.path != "/" or parsed.query or parsed.fragment:
        raise ValueError("should be an HTTP proxy such as http://proxy:3128, with any password URL-encoded")
    return str(parsed)


def _proxy(value: object) -> object:
    if value is False or value == "":
        return False
    return proxy_address(value if isinstance(value, str) else "")


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValueError("a header's name should be one word, such as OpenAI-Project")
        if name.lower() in ("connection", "content-length", "content-type", "transfer-encoding"):
            raise ValueError(f"{name} is set by the gateway; remove it")
        if not re.fullmatch(r"[ -~]*", value):
            raise ValueError(f"{name} should be one line of ASCII")
    return {name.lower(): value.strip() for name, value in headers.items()}


def _variable_name(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("should be the name of an environment variable, not the key itself")
    return name


Rate = Annotated[Decimal, Field(ge=0, le=10**6, decimal_places=6)]
Dollars = Annotated[Decimal, Field(ge=0, decimal_places=12)]
Teams = Annotated[list[str], AfterValidator(_teams)]
Positive = Annotated[int, Field(gt=0, strict=True)]
Whole = Annotated[int, Field(ge=0, strict=True)]
Seconds = Annotated[float, Field(gt=0)]
Variable = Annotated[str, AfterValidator(_variable_name)]
Origin = Annotated[str, AfterValidator(_origin)]
Url = Annotated[str, AfterValidator(_web_address)]
Proxy = Annotated[str | Literal[False], BeforeValidator(_proxy)]
Headers = Annotated[dict[str, str], AfterValidator(_headers)]
Moment = Annotated[
    datetime,
    BeforeValidator(_midnight),
    AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC)),
]


class Section(BaseModel):
    """A table of the file. It refuses unknown keys, and cannot be changed once read."""

    model_config = ConfigDict(extra="forbid", frozen=True)


@dataclass(frozen=True, slots=True)
class KindKeys:
    """The keys of `[upstreams.NAME]` that belong to one kind."""

    required: dict[str, str]  # each with what to put in it
    exclusive: set[str]  # refused on any other kind
    advice: str  # for whoever set one on another kind


KIND_KEYS = {
    "embedded": KindKeys(
        required={"source": "a GGUF file or a Hugging Face repository"},
        exclusive={"source", "context_window", "threads"},
        advice="a model has its own context_window",
    ),
    "bedrock": KindKeys(
        required={"region": "an AWS region, such as us-east-1"},
        exclusive={"region", "aws_profile"},
        advice="remove it (Vertex AI calls its region location)",
    ),
    "azure": KindKeys(
        required={}, exclusive={"entra", "tenant_id", "client_id", "client_secret_env"}, advice="remove it"
    ),
}
