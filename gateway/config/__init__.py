"""tollway.toml: its keys, and errors that name the key. Each key's comment goes into the reference."""

import difflib
import tomllib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    IPvAnyNetwork,
    StrictBool,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from ..errors import SetupError
from .alerts import MailConfig, WebhookConfig
from .auth import AuthConfig
from .defaults import DefaultsConfig
from .export import ExportConfig
from .family import FamilyConfig, FamilyOrId
from .guardrails import GuardrailConfig, GuardrailName
from .prices import PriceConfig
from .shop import PaymentsConfig, SiteConfig, TrialConfig
from .tools import McpServerConfig, ServerName, ToolsConfig
from .values import (
    KIND_KEYS,
    Headers,
    Moment,
    Origin,
    Positive,
    Proxy,
    Seconds,
    Section,
    Url,
    Variable,
    Whole,
)

DEFAULT_KIND = "openai-compatible"
PARTIAL = "partial"  # a validation context, in which names need not resolve


Capability = Literal["tools", "reasoning", "vision", "audio", "files"]
TaskName = Literal["chat", "embedding", "rerank", "moderation", "image", "transcription", "speech"]


class ServerConfig(Section):
    public_url: Url | None = None  # where callers reach the gateway; by default, where it listens
    trusted_proxies: list[IPvAnyNetwork] = []  # the networks whose X-Forwarded-For counts
    cors_origins: list[Origin] = ["*"]  # sites whose pages may call the routes that take a customer's key
    # headers that name the end user, whatever the body says; the first that a request has counts
    user_headers: list[Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$", to_lower=True)]] = []
    drain_seconds: Positive = 30  # how long running requests get at shutdown
    # how long a request waits for credit that other requests hold
    credit_wait_seconds: Annotated[float, Field(ge=0, le=600)] = 30
    # where a worst case of unseen reasoning cannot be paid, send the output limit that can, and do not refuse
    limit_output_to_credit: StrictBool = False
    # MiB of request bodies that a worker holds at once; a team may take half of what the others leave
    body_memory_mb: Annotated[int, Field(ge=128)] = 192


class UpstreamConfig(Section):
    """`[upstreams.NAME]`: an engine or a provider's account."""

    kind: str = DEFAULT_KIND  # which engine or provider it is
    base_url: Url | None = None  # its address, for a kind that has no usual one
    api_key_env: Variable | None = None  # the environment variable that holds its key
    api_key_file: str | None = None  # or the file that holds it, read again when it changes
    proxy: Proxy | None = None  # an HTTP proxy, or false for none; by default from the environment
    ca_file: str | None = None  # PEM certificates to trust, beside the usual ones
    headers: Headers = {}  # sent with every request
    max_concurrency: Positive | None = None  # calls that each worker runs on it at once; others queue
    probe: StrictBool = True  # whether the gateway may check its health with requests of its own
    free_cache_hits: StrictBool = False  # it answers from a cache of its own, and reports zero usage for that
    forward_unknown: StrictBool = True  # whether it gets unknown fields and betas of its own dialect
    connect_timeout: Seconds = 10  # seconds to connect
    first_token_timeout: Seconds = 600  # seconds to the first output, or to a whole answer
    # seconds to a chat stream's first output; by default 60 for most requests that can fail over
    stream_timeout: Seconds | None = None
    silence_timeout: Seconds = 300  # seconds between outputs
    project: str | None = None  # vertex: the Google Cloud project
    location: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")] = "global"  # vertex: the region
    credentials_file: str | None = None  # vertex: a service account's key file; bedrock: an AWS one
    region: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")] | None = None  # bedrock: the AWS region
    aws_profile: str | None = None  # bedrock: the profile to sign in with
    entra: StrictBool = False  # azure: sign in to Microsoft Entra ID, in place of a key
    tenant_id: str | None = None  # azure, with entra: an application's tenant
    client_id: str | None = None  # azure, with entra: the application
    client_secret_env: Variable | None = None  # azure, with entra: the variable that holds its secret
    source: str | None = None  # embedded: a GGUF file, or a Hugging Face repository or folder
    context_window: Positive | None = None  # embedded: the window to run with
    threads: Positive | None = None  # embedded: CPU threads

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        for key, meaning in KIND_KEYS[self.kind].required.items() if self.kind in KIND_KEYS else ():
            if not getattr(self, key):
                raise ValueError(f"kind {self.kind!r} needs {key}: {meaning}")
        for kind, keys in KIND_KEYS.items():
            if kind != self.kind and (misplaced := self.model_fields_set & keys.exclusive):
                raise ValueError(f"{min(misplaced)} belongs to kind {kind!r} only; {keys.advice}")
        return self


class RouteConfig(Section):
    """One entry of a model's `routes`."""

    upstream: str  # the upstream's name
    model: str | None = None  # the upstream's own id for it; by default the model's
    family: FamilyOrId = FamilyConfig()  # what the model takes, where its id does not say
    weight: Whole | None = None  # its share of conversations among the weighted routes; 0 drains it
    defaults: DefaultsConfig = DefaultsConfig()  # these outrank the model's
    stream_timeout: Seconds | None = None  # in place of the upstream's


class ModelConfig(Section):
    """`[models.ID]`: a model that callers can name."""

    routes: Annotated[list[RouteConfig], Field(min_length=1)]  # where it is served, in order
    task: TaskName = "chat"  # what it is for
    name: str | None = None  # for display; by default its id
    best_for: str = ""  # what it suits, in a sentence
    owned_by: str | None = None  # the lab that trained it
    aliases: list[str] = []  # other names that it answers to
    # LiteLLM's access groups that it is in; `tollway keys import` reads a group's name as its models
    access_groups: list[str] = []
    fallbacks: list[str] = []  # models that answer when all its routes fail
    published: StrictBool = True  # whether callers without a key, and trial keys, see it
    tokenizer: str | None = None  # a Hugging Face repository or folder, for counting locally
    context_window: Positive | None = None  # tokens; by default discovered
    max_output_tokens: Positive | None = None  # the model's own output limit
    safety_margin: Annotated[int, Field(ge=0, strict=True)] = 16  # tokens that are never granted
    supports: list[Capability] | None = None  # what it can take; by default the engine decides
    prompt_caching: StrictBool = True  # whether to ask a provider to cache prompts whose caller did not
    # close the upstream as soon as a stream's caller leaves, and bear whatever a count of the usage misses
    close_when_left: StrictBool = False
    own_token_ids: StrictBool = False  # embedding: callers' token ids are the model's own, and not cl100k's
    # chat: for what a caller does not send; never an output limit
    defaults: DefaultsConfig = DefaultsConfig()
    extra_fields: list[str] = []  # request fields to pass upstream as they are
    price: PriceConfig | None = None  # by default a hosted model's list price; any other is unpriced
    # the fraction added to a list price
    markup: Annotated[Decimal, Field(ge=0, le=100, decimal_places=6)] | None = None
    fine_tuning: Literal["provider", "local"] | None = None  # who trains its first route's model
    deprecated_at: Moment | None = None  # the date for the Deprecation header
    sunset_at: Moment | None = None  # when it is removed; until then, the Sunset header

    @model_validator(mode="after")
    def _price_is_complete(self) -> Self:
        if self.price:
            self.price.check(self.task)
        return self

    @model_validator(mode="after")
    def _window_has_room(self) -> Self:
        if self.task == "chat" and self.context_window and self.context_window <= self.safety_margin:
            raise ValueError("context_window must be larger than safety_margin")
        return self

    @model_validator(mode="after")
    def _defaults_apply(self) -> Self:
        tables = [self.defaults, *(route.defaults for route in self.routes)]
        if self.task != "chat" and any(each.model_fields_set for each in tables):
            raise ValueError(f"defaults do not apply to task {self.task!r}; remove them")
        return self

    @model_validator(mode="after")
    def _can_be_tuned(self) -> Self:
        if self.fine_tuning and self.task != "chat":
            raise ValueError(f"fine_tuning does not apply to task {self.task!r}; remove it")
        if self.fine_tuning and self.price and "training" not in self.price.rates:
            raise ValueError('with fine_tuning, price needs training; write "0" for free')
        return self


class RoutingConfig(Section):
    """`[routing]`: retries, health and queues."""

    retries: Annotated[int, Field(ge=0, le=10, strict=True)] = 2  # further rounds over the routes
    backoff: Annotated[float, Field(ge=0)] = 0.25  # seconds before the second round; it doubles
    failures_before_cooldown: Positive = 5  # faults in a row that put a route in doubt
    cooldown: Seconds = 15  # seconds between requests that try a failing route again
    probe_interval: Seconds = 10  # seconds between health probes
    affinity: StrictBool = True  # whether a conversation keeps to one of the weighted routes
    max_queued: Whole = 256  # calls that may wait for one full upstream, in each worker
    queue_timeout: Seconds = 60  # seconds that a call may wait there


class StorageConfig(Section):
    # a folder or s3://BUCKET/PREFIX for files; by default in the data folder
    url: Annotated[str, Field(pattern=r"^(s3://.+|[^:]+|[A-Za-z]:[^:]+)$")] | None = None
    endpoint: Url | None = None  # the address of an S3 server other than Amazon's
    quota_bytes: Positive = 10 * 2**30  # what each team may store


class LogConfig(Section):
    retention_days: Positive | None = None  # days to keep the request log; by default for ever
    format: Literal["text", "json"] = "text"  # of what the server writes to standard error
    requests: StrictBool = False  # whether it writes a line there for each paid request
    client_addresses: StrictBool = True  # whether the request log keeps each client's IP address


class BatchesConfig(Section):
    concurrency: Positive = 8  # lines of one batch that run at once
    # the fraction taken off every rate
    discount: Annotated[Decimal, Field(ge=0, le=1, decimal_places=4)] = Decimal(0)


class ResponsesConfig(Section):
    # when a response is stored; `always` stores it unless its request says `store: false`
    store: Literal["never", "asked", "always"] = "asked"
    retention_days: Positive = 30  # days that a stored response, or an idle conversation, is kept


class VectorStoresConfig(Section):
    embedding_model: str | None = None  # for new stores; by default the first embedding model


class FineTuningConfig(Section):
    max_loaded: Positive = 2  # locally trained models that one worker keeps in memory
    max_active_jobs: Positive = 8  # unfinished jobs that each team may have


class Config(Section):
    """The whole file. Every name that one section uses is checked to exist in another."""

    server: ServerConfig = ServerConfig()
    site: SiteConfig = SiteConfig()
    auth: AuthConfig = AuthConfig()
    payments: PaymentsConfig = PaymentsConfig()
    upstreams: dict[str, UpstreamConfig] = {}
    models: dict[str, ModelConfig] = {}
    routing: RoutingConfig = RoutingConfig()
    guardrails: dict[GuardrailName, GuardrailConfig] = {}
    trial: TrialConfig = TrialConfig()
    storage: StorageConfig = StorageConfig()
    log: LogConfig = LogConfig()
    export: ExportConfig = ExportConfig()
    mail: MailConfig | None = None
    webhooks: list[WebhookConfig] = []
    batches: BatchesConfig = BatchesConfig()
    responses: ResponsesConfig = ResponsesConfig()
    vector_stores: VectorStoresConfig = VectorStoresConfig()
    fine_tuning: FineTuningConfig = FineTuningConfig()
    tools: ToolsConfig = ToolsConfig()
    mcp_servers: dict[ServerName, McpServerConfig] = {}

    @model_validator(mode="after")
    def _names_resolve(self, info: ValidationInfo) -> Self:
        if info.context != PARTIAL and (problem := next(self.reference_problems(), None)):
            raise ValueError(problem)
        return self

    def reference_problems(self) -> Iterator[str]:
        taken = set(self.models)
        for model_id, model in self.models.items():
            key = f"models.{model_id}"
            for route in model.routes:
                yield from _missing(route.upstream, list(self.upstreams), f"{key}.routes", "upstream")
            if model.fine_tuning and (upstream := self.upstreams.get(model.routes[0].upstream)):
                yield from _unfit_trainer(f"{key}.fine_tuning", model.fine_tuning, upstream)
            for fallback in model.fallbacks:
                yield from _missing(fallback, list(self.models), f"{key}.fallbacks", "model")
                if self.models.get(fallback, model).task != model.task:
                    yield f"{key}.fallbacks: {fallback!r} has another task; remove it"
            for alias in model.aliases:
                if alias in taken:
                    yield f"{key}.aliases: {alias!r} is taken; choose another name"
                taken.add(alias)
        for title, guardrail in self.guardrails.items() if self.models else ():
            for model_id in guardrail.models or ():
                yield from _missing(model_id, sorted(taken), f"guardrails.{title}.models", "model")
            if guardrail.model:
                judges = [key for key, model in self.models.items() if model.task in ("moderation", "chat")]
                yield from _missing(guardrail.model, judges, f"guardrails.{title}.model", "moderation model")
        if self.auth.sign_up == "open" and not self.mail:
            yield "auth.sign_up: 'open' verifies addresses by mail; add [mail]"
        if self.auth.sign_up == "open" and not self.auth.allows_mailed_links:
            yield "auth.sign_up: 'open' verifies addresses by a mailed link; set mail_links = true"
        identities = [webhook.identity for webhook in self.webhooks]
        for place, identity in enumerate(identities):
            if (first := identities.index(identity)) < place:
                yield f"webhooks.{place}: it has the address of webhooks.{first}; list all events in one"
        if self.models and (name := self.vector_stores.embedding_model):
            embedders = [model_id for model_id, model in self.models.items() if model.task == "embedding"]
            yield from _missing(name, embedders, "vector_stores.embedding_model", "embedding model")


def suggestion(word: str, known: list[str]) -> str:
    """What to write in place of an unknown name: the nearest known ones, or else a list of them."""
    near = difflib.get_close_matches(word[:200], known, n=3)
    if near:
        return f"did you mean {' or '.join(map(repr, near))}?"
    return f"choose from {', '.join(known[:30])}" if known else "none is defined"


def _missing(name: str, known: list[str], key: str, kind: str) -> Iterator[str]:
    if name not in known:
        yield f"{key}: there is no {kind} {name!r}; {suggestion(name, known)}"


def _unfit_trainer(key: str, backend: str, upstream: UpstreamConfig) -> Iterator[str]:
    if backend == "provider" and upstream.source:
        yield f"{key}: an embedded upstream is no provider; write 'local'"
    if backend == "local" and (not upstream.source or upstream.source.endswith(".gguf")):
        yield f"{key}: 'local' needs the first route to be an embedded upstream with a source in safetensors"


def _tables(node: dict[str, Any], defined: dict[str, Any], path: str) -> Iterator[tuple[str, list[str]]]:
    """The path and the keys of each table of the file, with NAME where any name or number may stand."""
    for option in node.get("anyOf", [node]):
        table = defined[option["$ref"].rpartition("/")[2]] if "$ref" in option else option
        if "properties" in table:
            yield path, list(table["properties"])
        inner = table.get("properties") or {"NAME": table.get("items") or table.get("additionalProperties")}
        for key, child in inner.items():
            if isinstance(child, dict):
                yield from _tables(child, defined, f"{path}.{key}".lstrip("."))


def _advice_on_unknown(location: tuple[int | str, ...]) -> str:
    """The key is misspelt, or else it may stand in the wrong table."""
    schema = Config.model_json_schema()
    tables, (*steps, key) = dict(_tables(schema, schema["$defs"], "")), map(str, location)
    here = ""
    for step in steps:
        is_key = step in tables.get(here, ())
        here = f"{here}.{step if is_key else 'NAME'}".lstrip(".")
    homes = [path for path, keys in tables.items() if key in keys and path and "routes" not in path]
    if len(homes) == 1 and not difflib.get_close_matches(key[:200], tables[here]):
        return f"it belongs in [{homes[0]}]"
    return suggestion(key, tables[here])


def parse_config(document: dict[str, Any], origin: str) -> Config:
    try:
        return Config.model_validate(document)
    except ValidationError as invalid:
        # A misspelt key also shows as a missing one; the misspelling is the better clue.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    raise SetupError(f"{origin}: {describe(error)}")


_ONE_FOR_EACH_NAME = ("upstreams", "models", "guardrails", "mcp_servers")
_PROBLEMS = {  # in TOML's words, where pydantic's are Python's
    "missing": "this key is required; add it",
    "list_type": "should be a list, in square brackets",
    "dict_type": "should be a table",
    "model_type": "should be a table",
    "too_short": "should not be empty",
}


def describe(error: ErrorDetails) -> str:
    location = error["loc"]
    problem = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        problem = f"unknown key; {_advice_on_unknown(location)}"
        if isinstance(error["input"], dict) and location[0] == "models":
            problem += ' (an id with a dot needs quotes: [models."glm-5.2"])'
    elif error["type"] == "decimal_max_places" and "price" in location:
        problem += "; a token rate is in dollars for a million tokens, not for one"
    elif error["type"] == "model_type" and len(location) == 2 and location[0] in _ONE_FOR_EACH_NAME:
        problem = f"each one needs a table of its own: write [{location[0]}.NAME] above its keys"
    problem = _PROBLEMS.get(error["type"], problem) if problem == error["msg"] else problem
    key = ".".join(str(step) for step in location if step != "[key]")
    return f"{key}: {problem}" if key else problem


def load_config(path: Path) -> Config:
    return parse_config(read_toml(path), str(path))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path}: not valid TOML: {error}{unseen_cause(text)}") from None


def unseen_cause(text: str) -> str:
    """For a syntax error that nothing on the screen explains."""
    before, found, _ = text.partition("\xa0")
    line = before.count("\n") + 1
    return f"; line {line} has a no-break space, as text copied from a page may" if found else ""
