"""Every provider, by the `kind` that names it in the config."""

from ...config import DEFAULT_KIND, UpstreamConfig, suggestion
from ...errors import SetupError
from . import anthropic, bedrock, engines, gemini, hosted, llama_cpp, ollama, openai, tei, vertex
from .discovery import Server, model_entries
from .provider import Provider

PROVIDERS: dict[str, Provider] = {
    DEFAULT_KIND: engines.OPENAI_COMPATIBLE,
    "vllm": engines.VLLM,
    "sglang": engines.SGLANG,
    "llama.cpp": llama_cpp.LLAMA_CPP,
    "ollama": ollama.OLLAMA,
    "lmstudio": engines.LM_STUDIO,
    "tei": tei.TEI,
    "openrouter": hosted.OPENROUTER,
    "deepseek": hosted.DEEPSEEK,
    "groq": hosted.GROQ,
    "mistral": hosted.MISTRAL,
    "xai": hosted.XAI,
    "together": hosted.TOGETHER,
    "fireworks": hosted.FIREWORKS,
    "openai": openai.OPENAI,
    "openai-responses": openai.OPENAI_RESPONSES,
    "azure": openai.AZURE,
    "anthropic": anthropic.ANTHROPIC,
    "gemini": gemini.GEMINI,
    "vertex": vertex.VERTEX,
    "bedrock": bedrock.BEDROCK,
    "cohere": hosted.COHERE,
    "voyage": hosted.VOYAGE,
    "jina": hosted.JINA,
}


def provider_of(name: str, config: UpstreamConfig) -> Provider:
    if config.kind not in PROVIDERS:
        kinds = [*PROVIDERS, "embedded"]  # start-up turns an embedded upstream into a llama.cpp one
        raise SetupError(
            f"upstreams.{name}.kind: unknown kind {config.kind!r}; {suggestion(config.kind, kinds)}"
        )
    return PROVIDERS[config.kind]


async def identify(server: Server) -> str:
    """The kind of a server of which only the address is known."""
    by_owner = {each.discovery.owner: kind for kind, each in PROVIDERS.items() if each.discovery.owner}
    for entry in await model_entries(server):
        if kind := by_owner.get(entry.get("owned_by", "")):
            return kind
    for kind, provider in PROVIDERS.items():
        if await provider.discovery.recognises(server):
            return kind
    return DEFAULT_KIND
