"""Hugging Face's Text Embeddings Inference, which embeds or reranks with one model."""

from ...dialects.chat.embeddings import OpenAIEmbedder
from .discovery import TIMEOUT, Discovery, ModelFacts, Server, window_size
from .profiles import EmbedCall, Profile, RerankCall
from .provider import Provider

_BATCH = 32  # its default `--max-client-batch-size`


class TeiDiscovery(Discovery):
    """It describes its model at `/info`, and answers to any model name."""

    async def list_models(self, server: Server) -> dict[str, ModelFacts]:
        info = await server.ask("^/info", timeout=TIMEOUT)
        return {info["model_id"]: ModelFacts(window_size(info["max_input_length"]))}

    def facts_for(self, model: str, listed: dict[str, ModelFacts]) -> ModelFacts | None:
        return next(iter(listed.values()), None)


TEI = Provider(
    self_hosted=True,
    discovery=TeiDiscovery(),
    profile=Profile(
        embed=EmbedCall(OpenAIEmbedder(), most_inputs=_BATCH),
        rerank=RerankCall("^/rerank", _BATCH, takes_texts=True),
        tasks=(),
    ),
)
