"""Ranking documents. One shape serves Cohere's SDK and the clients of other rerank servers."""

from ...gateway.dialects.embedding import whole_number
from ...gateway.errors import Unsupported
from ...gateway.tasks.rerank import rerank
from ...generated import operations as op
from ...generated.models import RankedDocument, Ranking, RerankRequest
from ..call import Call, handles


@handles(op.create_ranking)
async def create_ranking(call: Call[RerankRequest]) -> Ranking:
    body = call.body
    if (spans := body.get("relevant_spans")) and spans["mode"] == "enabled":
        raise Unsupported("relevant_spans is not supported", param="relevant_spans")
    model = await call.model(body["model"], "rerank", "embedding")
    texts = [each if isinstance(each, str) else each["text"] for each in body["documents"]]
    cut_to = whole_number(body.get("max_tokens_per_doc"))
    scored = await rerank(call, model, body["query"], texts, cut_to=cut_to, source=body)

    results: list[RankedDocument] = []
    for index in scored.best_first[: whole_number(body.get("top_n"))]:
        results.append({"index": index, "relevance_score": scored.scores[index]})
        if body.get("return_documents"):
            results[-1]["document"] = {"text": texts[index]}
    return {
        "id": call.ticket.id,
        "model": scored.model,
        "results": results,
        "usage": {"total_tokens": scored.tokens, "search_units": scored.searches},
        "meta": {"billed_units": {"input_tokens": scored.tokens, "search_units": scored.searches}},
    }


@handles(op.create_cohere_ranking)
async def create_cohere_ranking(call: Call[RerankRequest]) -> Ranking:
    return await create_ranking(call)
