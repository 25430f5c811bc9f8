"""A LiteLLM deployment's provider, address and sign-in, as an upstream. No secret reaches the result."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ....gateway.config import DEFAULT_KIND
from .source import REFERENCE, LeftOut, Settings


@dataclass(frozen=True, slots=True)
class _Provider:
    kind: str
    keys: str = ""  # the variables that LiteLLM reads if no api_key is given, with spaces between
    address: str | None = None  # where the kind has no usual one
    address_variables: tuple[str, ...] = ()


_PROVIDERS = {
    "openai": _Provider("openai", "OPENAI_API_KEY", None, ("OPENAI_BASE_URL", "OPENAI_API_BASE")),
    "azure": _Provider("azure", "AZURE_API_KEY AZURE_OPENAI_API_KEY", None, ("AZURE_API_BASE",)),
    "anthropic": _Provider("anthropic", "ANTHROPIC_API_KEY", None, ("ANTHROPIC_API_BASE",)),
    "bedrock": _Provider("bedrock"),
    "vertex_ai": _Provider("vertex"),
    "gemini": _Provider("gemini", "GEMINI_API_KEY GOOGLE_API_KEY"),
    "cohere": _Provider("cohere", "COHERE_API_KEY CO_API_KEY"),
    "deepseek": _Provider("deepseek", "DEEPSEEK_API_KEY"),
    "openrouter": _Provider("openrouter", "OPENROUTER_API_KEY OR_API_KEY"),
    "groq": _Provider("groq", "GROQ_API_KEY"),
    "mistral": _Provider("mistral", "MISTRAL_API_KEY"),
    "xai": _Provider("xai", "XAI_API_KEY"),
    "together_ai": _Provider("together", "TOGETHERAI_API_KEY TOGETHER_API_KEY TOGETHER_AI_API_KEY"),
    "fireworks_ai": _Provider("fireworks", "FIREWORKS_AI_API_KEY FIREWORKS_API_KEY"),
    "voyage": _Provider("voyage", "VOYAGE_API_KEY VOYAGE_AI_API_KEY"),
    "jina_ai": _Provider("jina", "JINA_AI_API_KEY JINA_API_KEY"),
    "cerebras": _Provider(DEFAULT_KIND, "CEREBRAS_API_KEY", "https://api.cerebras.ai/v1"),
    "deepinfra": _Provider(DEFAULT_KIND, "DEEPINFRA_API_KEY", "https://api.deepinfra.com/v1/openai"),
    "nvidia_nim": _Provider(
        DEFAULT_KIND, "NVIDIA_NIM_API_KEY", "https://integrate.api.nvidia.com/v1", ("NVIDIA_NIM_API_BASE",)
    ),
    "sambanova": _Provider(DEFAULT_KIND, "SAMBANOVA_API_KEY", "https://api.sambanova.ai/v1"),
    "moonshot": _Provider(
        DEFAULT_KIND, "MOONSHOT_API_KEY", "https://api.moonshot.ai/v1", ("MOONSHOT_API_BASE",)
    ),
    "nebius": _Provider(DEFAULT_KIND, "NEBIUS_API_KEY", "https://api.studio.nebius.ai/v1"),
    "novita": _Provider(DEFAULT_KIND, "NOVITA_API_KEY", "https://api.novita.ai/v3/openai"),
    "zai": _Provider(DEFAULT_KIND, "ZAI_API_KEY", "https://api.z.ai/api/paas/v4", ("ZAI_API_BASE",)),
    "hosted_vllm": _Provider("vllm", "", None, ("HOSTED_VLLM_API_BASE",)),
    "ollama": _Provider("ollama", "", "http://localhost:11434", ("OLLAMA_API_BASE",)),
    "lm_studio": _Provider("lmstudio", "", None, ("LM_STUDIO_API_BASE",)),
    "openai_like": _Provider(DEFAULT_KIND),
    "litellm_proxy": _Provider(DEFAULT_KIND, "LITELLM_PROXY_API_KEY", None, ("LITELLM_PROXY_API_BASE",)),
}
_SAME_AS = {
    "text-completion-openai": "openai",
    "custom_openai": "openai_like",
    "azure_text": "azure",
    "bedrock_converse": "bedrock",
    "vertex_ai_beta": "vertex_ai",
    "cohere_chat": "cohere",
    "ollama_chat": "ollama",
}
_BY_NAME = {  # a model without a provider's prefix
    "openai": r"(ft:)?(gpt-(?!oss)|chatgpt-|o\d|text-embedding-(3|ada)|dall-e|whisper-1|tts-"
    r"|(omni|text)-moderation)",
    "anthropic": "claude-",
    "cohere": "command|embed-|rerank-",
    "vertex_ai": "gemini-",
    "bedrock": r"(\w+\.)?(anthropic|amazon|meta|cohere|mistral)\.",
}
_API_CHOICE = r"^(converse|converse_like|invoke|responses|o_series|gpt5_series)/"
_OWN_ENGINES = ("vllm", "ollama", "lmstudio")
_NEEDS_ADDRESS = ("azure", "vllm", "lmstudio", DEFAULT_KIND)
# Any other header may be a credential.
_PUBLIC_HEADERS = {"anthropic-beta", "openai-organization", "openai-project", "http-referer", "x-title"}
_LIKE_A_KEY = re.compile(r"(?<=/)(sk-[^/]+|(?=[^/]*\d)[^/]*[A-Za-z0-9]{20}[^/]*)")


class Upstreams:
    """The upstreams found so far. Deployments with the same address and credentials share one."""

    def __init__(self, notes: list[str]) -> None:
        self.tables: dict[str, dict[str, Any]] = {}
        self._notes = notes
        self._variables: dict[str, str] = {}  # for the secrets that were written out, by the secret

    def route(self, params: Settings, name: str, model: str, timeout: float | None) -> dict[str, Any]:
        """`name` is LiteLLM's for the provider."""
        provider = _PROVIDERS[name]
        table: dict[str, Any] = {"kind": provider.kind}
        route: dict[str, Any] = {}
        if provider.kind in ("openai", "azure", "bedrock"):
            if model.startswith("responses/"):
                route["family"] = {"protocol": "responses"}
            model = re.sub(_API_CHOICE, "", model)
        address = params.text("base_url") or params.text("aws_bedrock_runtime_endpoint")
        if address := address or params.text("api_base", *provider.address_variables) or provider.address:
            table["base_url"] = self._address(address, params.where)
        variables = provider.keys.split() or [f"{name.upper()}_API_KEY"] * (provider.kind in _OWN_ENGINES)
        # A variable that is set comes first. One's own engine needs none.
        usual_key = next(filter(params.environment.get, variables), provider.keys.partition(" ")[0] or None)
        if (
            provider.kind == "openai"
            and address
            and not re.match(r"https://[\w.]*\bopenai\.com(/|$)", address)
        ):
            table["kind"] = DEFAULT_KIND
            route.clear()
            if not params.values.get("api_key"):
                self._notes.append(f"{params.where}: as in LiteLLM, its api_base is sent {usual_key}")
            if not urlsplit(table["base_url"]).path:
                self._notes.append(f"{params.where}.api_base: it has no path, so Tollway adds /v1")
        elif provider.kind in _NEEDS_ADDRESS and not address:
            raise LeftOut("it has no api_base; add one and import again")
        elif provider.kind == "azure":
            model = self._azure(params, table) or model
            usual_key = None if "tenant_id" in table else usual_key
        elif provider.kind == "anthropic" and address:
            table["base_url"] = table["base_url"].removesuffix("/v1") + "/v1"
        elif provider.kind == "bedrock":
            model = _bedrock(params, table, model)
        elif provider.kind == "vertex":
            self._vertex(params, table)
        elif provider.kind == "fireworks" and "/" not in model:
            model = f"accounts/fireworks/models/{model}"
        if key := self._variable(params, "api_key", name, usual_key):
            table["api_key_env"] = key
        if headers := self._headers(params):
            table["headers"] = headers
        if seconds := params.number("timeout") or timeout:
            table["first_token_timeout"] = float(seconds)
        if most := int(params.number("max_parallel_requests") or 0):
            table["max_concurrency"] = most
        return {"upstream": self._name_of(table), "model": model, **route}

    def _name_of(self, table: dict[str, Any]) -> str:
        stem = name = table["kind"]
        number = 1
        while self.tables.setdefault(name, table) != table:
            number += 1
            name = f"{stem}-{number}"
        return str(name)

    def _address(self, address: str, where: str) -> str:
        try:
            url = urlsplit(address)
        except ValueError:
            url = None
        if url is None or url.scheme not in ("http", "https") or "@" in url.path + url.query + url.fragment:
            raise LeftOut("its api_base is not an address such as https://host/v1")
        path = re.sub(r"/(chat/completions|messages|embeddings|rerank)$", "", url.path.rstrip("/"))
        shown = _LIKE_A_KEY.sub("REDACTED", path)
        if shown != path:
            self._notes.append(f"{where}.api_base: part of its path may be a secret; replace REDACTED")
        if "@" in url.netloc or re.sub(r"api-version=[\w-]*", "", url.query):
            self._notes.append(
                f"{where}.api_base: its user, password or query may be a secret, and is left out"
            )
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{shown}"

    def _variable(self, params: Settings, key: str, provider: str, usual: str | None) -> str | None:
        value = str(params.take(key) or "").strip()
        if not value:
            return usual
        if value.lower() in ("none", "empty"):
            return None
        if value.startswith(REFERENCE) and value.removeprefix(REFERENCE).isidentifier():
            return value.removeprefix(REFERENCE)
        variable = self._variables.setdefault(value, f"{provider.upper()}_SECRET_{len(self._variables) + 1}")
        self._notes.append(f"{params.where}.{key}: a secret is never copied; put it in {variable}")
        return variable

    def _headers(self, params: Settings) -> dict[str, str]:
        given = params.section("extra_headers")
        headers = {name: given.text(name) for name in list(given.values) if name.lower() in _PUBLIC_HEADERS}
        self._notes += [f"{each}: it may be a secret; add it to `headers`" for each in given.untaken()]
        if isinstance(params.values.get("organization"), str):
            headers["OpenAI-Organization"] = params.text("organization")
        return {name: value for name, value in headers.items() if value}

    def _azure(self, params: Settings, table: dict[str, Any]) -> str | None:
        """Gives the deployment, if the address names it."""
        table["base_url"], _, rest = table["base_url"].partition("/openai/deployments/")
        table["base_url"] = table["base_url"].removesuffix("/openai")
        if params.take("api_version"):
            self._notes.append("api_version: Azure is called by its v1 API, which takes none")
        if {"tenant_id", "client_id", "client_secret"} <= params.values.keys():
            table |= {key: params.text(key) for key in ("tenant_id", "client_id")}
            table["client_secret_env"] = self._variable(params, "client_secret", "azure", None)
        return str(rest.partition("/")[0])

    def _vertex(self, params: Settings, table: dict[str, Any]) -> None:
        table["project"] = params.text("vertex_project", "VERTEXAI_PROJECT")
        table["location"] = params.text("vertex_location", "VERTEXAI_LOCATION") or "us-central1"
        if not table["project"]:
            raise LeftOut("it has no vertex_project; add one and import again")
        credentials = params.take("vertex_credentials")
        if isinstance(credentials, str) and re.fullmatch(r"[^{\n]+\.json", credentials):
            table["credentials_file"] = credentials
        elif credentials:
            self._notes.append(f"{params.where}.vertex_credentials: save it, and set `credentials_file`")


def maker_of(model: str) -> str | None:
    """The provider that LiteLLM takes a bare name to be of."""
    return next((each for each, pattern in _BY_NAME.items() if re.match(pattern, model)), None)


def split(params: Settings, model: str) -> tuple[str, str]:
    """The provider, and its own id for the model."""
    name = params.text("custom_llm_provider")
    if name:
        model = model.removeprefix(f"{name}/")
    elif "/" in model:
        name, _, model = model.partition("/")
    else:
        name = maker_of(model)
    if name is None:
        raise LeftOut("its provider is not known; write the model as PROVIDER/MODEL and import again")
    if _SAME_AS.get(name, name) not in _PROVIDERS:
        raise LeftOut(f"Tollway has no provider {name[:40]!r}; if it speaks OpenAI's API, write openai/MODEL")
    return _SAME_AS.get(name, name), model


def _bedrock(params: Settings, table: dict[str, Any], model: str) -> str:
    in_model = re.match(r"(?:arn:aws[\w-]*:bedrock:)?([a-z]{2}(?:-[a-z]+)+-\d)[/:]", model)
    region = params.text("aws_region_name") or (in_model and in_model[1])
    table["region"] = region or params.text("aws_region_name", "AWS_REGION_NAME", "AWS_REGION") or "us-west-2"
    if profile := params.text("aws_profile_name"):
        table["aws_profile"] = profile
    for key in ("aws_access_key_id", "aws_secret_access_key", "aws_session_token"):
        if params.values.get(key) == REFERENCE + key.upper():  # AWS's default chain reads these itself
            params.take(key)
    return params.text("model_id") or (model.removeprefix(f"{in_model[1]}/") if in_model else model)
