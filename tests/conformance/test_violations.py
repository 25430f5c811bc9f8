"""A proxy plants one violation at a time, and the check meant for it must be the one to say so."""

import itertools
import json
from decimal import Decimal

import pytest

from support.code import needs_bubblewrap
from support.conformance import every_task_config, judge, rich_config, with_code, with_few_aliases
from support.gateway import ThreadDeployment
from support.plants import GONE, field, header, on, plus, status, text, without_event
from support.proxy import Proxy
from support.tuning import TuningProvider
from tollway.conformance import runner
from tollway.conformance.options import VENDORS

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
GEMINI, COHERE = "/v1(beta)?/models/m:(streamG|g)enerateContent", "/v2/chat"
AZURE, VERTEX = "/openai/deployments/m/chat/completions", "/v1/projects/.*/anthropic/models/m:.*"
COUNT, MODELS, INFO = "/v1/messages/count_tokens", "/v1/models", "/v1/model/info"
COMPLETIONS, TRANSCRIPTIONS, SPEECH = "/v1/completions", "/v1/audio/transcriptions", "/v1/audio/speech"
RUN = "/v1/threads/[^/]+/runs/[^/]+"
CATALOG, TRIAL = "/api/catalog", "/api/agent-key"
COST, SPEND = "x-response-cost", "x-key-spend"
numbers = itertools.count(1)


def surcharge(path, **when):
    """Adds to the key's spend from each such request onwards."""
    charged = []

    def tamper(exchange):
        on(path, charged.append, **when)(exchange)
        if SPEND in exchange.headers:
            header(SPEND, plus(len(charged) * Decimal("0.000001")))(exchange)

    return tamper


def accept(exchange):
    usage = {"input_tokens": 1, "output_tokens": 1}
    exchange.answer(200, {"id": "a", "type": "message", "role": "assistant", "content": [], "usage": usage})


def accept_anything():
    """Answers each bad request with the last good answer."""
    good = []

    def tamper(exchange):
        on(COHERE, good.append)(exchange)
        on(COHERE, lambda _: exchange.answer(200, good[-1].json), 400)(exchange)

    return tamper


def revive(exchange):
    file = {"id": "a", "object": "file", "bytes": 1, "created_at": 1, "expires_at": None, "filename": "a"}
    exchange.answer(200, file | {"purpose": "batch", "status": "processed"})


def listing_only(task, plant):
    def tamper(exchange):
        on(MODELS, field("data", lambda data: [each for each in data if each["id"] in ("m", "old", task)]))(
            exchange
        )
        plant(exchange)

    return tamper


def echo_key(exchange):
    exchange.headers["x-debug"] = json.dumps(exchange.asked)


# fmt: off
PLANTS = [
    # What is wrong, the check, words that its reason must hold, and the plant.
    ("a cost on a stream", "headers.stream", "is present", on(CHAT, header(COST, "0.001"), stream=True)),
    ("a cost on Vertex's stream", "headers.stream", "is present", on(VERTEX, header(COST, "0"), stream=True)),
    ("a zero cost on a refusal", "headers.refusal", "Cost is present", on(MESSAGES, header(COST, "0"), 400)),
    ("spend on a 400", "headers.refusal", "Spend is present", on(COHERE, header(SPEND, "1"), 400)),
    ("an id on a 401", "headers.rejected-key", "Id is present", on(CHAT, header("inference-id", "a"), 401)),
    ("an id on a count", "headers.utility", "Id is present", on(COUNT, header("x-request-id", "a"))),
    ("no id on a refusal", "headers.ids", "missing from this 400", on(AZURE, header("inference-id", GONE), 400)),
    ("two different ids", "headers.ids", "'b'", on(GEMINI, header("x-request-id", "b"), stream=True)),
    ("a repeated id", "headers.ids-unique", "two answers", on(CHAT, header("inference-id", "same"))),
    ("no cost", "headers.cost", "missing", on(RESPONSES, header(COST, GONE))),
    ("no spend", "headers.spend", "missing", on(GEMINI, header(SPEND, GONE))),
    ("an exponent", "headers.money-format", "plain decimal", on(CHAT, header(COST, "1.2e-05"))),
    ("float noise", "headers.money-format", "noise", on(CHAT, header(SPEND, "0.30000000000000004"))),
    ("trailing zeros", "headers.money-zeros", "'0.0010'", on(CHAT, header(COST, "0.0010"))),
    ("a picodollar too much", "money.cost", "should be", on(MESSAGES, header(COST, plus("1e-12")))),
    ("cached input at the full rate", "money.cost", "should be",
     on(CHAT, field("usage.prompt_tokens_details", GONE))),
    ("spend that runs ahead", "money.spend", "rose by", surcharge(RESPONSES)),
    ("an overcharged stream", "money.stream-spend", "rose by", surcharge(COHERE, stream=True)),
    ("a charge for counting", "money.free", "rose by", surcharge(COUNT)),
    ("a tier charged and not named", "money.service-tiers", "should be", on(CHAT, field("service_tier", GONE))),
    ("a tier's rate hidden", "money.service-tiers", "should be",
     on(MODELS, field("data.0.pricing.tiers.priority.output", 0.6))),
    ("an unpriced tier accepted", "money.unpriced-tier", "status is 200", on(CHAT, status(200), 400)),
    ("a long prompt dearer than published", "money.long-context", "should be",
     on(MODELS, field("data.0.pricing.above.0.input", 0.2))),
    ("a tier in one listing", "models.pricing", "differ", on(CATALOG, field("data.0.pricing.tiers", GONE))),
    ("a missing usage chunk", "streams.chat-usage", "no `usage`",
     on(CHAT, text('"usage"', '"x"', 0), stream=True)),
    ("usage not in its own chunk", "streams.chat-usage-chunk", "`choices`",
     on(CHAT, text(r'"choices":\[\]', '"choices":[{}]'), stream=True)),
    ("no [DONE]", "streams.chat", "`[DONE]` is missing", on(CHAT, without_event("DONE"), stream=True)),
    ("a changing chunk id", "streams.chat-id", "ids", on(CHAT, text('"id":"', '"id":"x'), stream=True)),
    ("a block never stopped", "streams.messages", "`content_block_stop` is missing",
     on(MESSAGES, without_event("content_block_stop"), stream=True)),
    ("a response never completed", "streams.responses", "`response.completed` is missing",
     on(RESPONSES, without_event("response.completed"), stream=True)),
    ("no [DONE] after a response", "streams.responses", "`[DONE]` is missing after",
     on(RESPONSES, without_event("DONE"), stream=True)),
    ("[DONE] for Gemini", "streams.gemini", "`[DONE]` is out of place", on(GEMINI, text(r"\Z", "data: [DONE]\n\n"), stream=True)),
    ("no end for Cohere", "streams.cohere", "`message-end` is missing",
     on(COHERE, without_event("message-end"), stream=True)),
    ("an unnamed event", "streams.event-names", "name", on(MESSAGES, text("event: .*\n", ""), stream=True)),
    ("a gap in the sequence", "streams.responses-sequence", "sequence",
     on(RESPONSES, without_event("content_part.added"), stream=True)),
    ("a lost delta", "streams.responses-text", "text",
     on(RESPONSES, without_event("output_text.delta"), stream=True)),
    ("a raised grant", "fitting.grant", "granted",
     on(COUNT, field("granted_max_tokens", plus(1)), holding=b"max_tokens")),
    ("a grant unasked", "fitting.grant", "absent or null", on(COUNT, field("granted_max_tokens", 5))),
    ("too much room", "fitting.available", "available", on(COUNT, field("max_output_tokens_available", plus(1)))),
    ("everything fits", "fitting.available", "`fits`", on(COUNT, field("fits", True))),
    ("parts that do not sum", "fitting.breakdown", "sum", on(COUNT, field("breakdown.content", plus(1)))),
    ("a constant count", "fitting.content", "went from 7 to 7", on(COUNT, field("input_tokens", 7))),
    ("tools apportioned", "fitting.tools", "breakdown.tools", on(COUNT, field("breakdown.tools", plus(1)))),
    ("images not counted", "fitting.images", "breakdown.images", on(COUNT, field("breakdown.images", 0))),
    ("a wrong exact count", "fitting.exact", "billed", on(COUNT, field("input_tokens", plus(1)))),
    ("output past the limit", "fitting.never-raised", "17 tokens", on(CHAT, field("usage.completion_tokens", 17))),
    ("a needless lowering", "fitting.untouched", "present", on(CHAT, header("x-granted-max-tokens", "8"))),
    ("a lowering that differs", "fitting.lowered", "'17'", on(MESSAGES, header("x-granted-max-tokens", plus(1)))),
    ("an overflow as any 400", "fitting.overflow", "error.code", on(CHAT, field("error.code", "bad"), 400)),
    ("a cut prompt", "fitting.overflow", "status is 200", on(MESSAGES, accept, 400)),
    ("an overflow reworded", "fitting.overflow-wording", "does not start",
     on(MESSAGES, field("error.message", "too big"), 400)),
    ("an edge one token off", "fitting.edge", "`fits`", on(COUNT, field("safety_margin", plus(-1)))),
    ("a model in one listing", "models.ids", "only one listing", on(INFO, field("data", lambda data: data[:1]))),
    ("a serving model called idle", "models.ids", "differ", on(CATALOG, field("data.0.serving", False))),
    ("two prices", "models.prices", "differ", on(CATALOG, field("data.0.outputPerMillionTokens", 0.61))),
    ("a hidden cache rate", "models.cache-prices", "differ", on(MODELS, field("data.0.pricing.cached_input", GONE))),
    ("two windows", "models.windows", "differ", on(INFO, field("data.0.model_info.max_input_tokens", 99))),
    ("zero for unknown", "models.unknown-absent", "context_length", on(MODELS, field("data.1.context_length", 0))),
    ("a filter that drops all", "models.serving-filter", "the list",
     lambda exchange: exchange.path.endswith("=true") and field("data", [])(exchange)),
    ("a stale document", "models.document", "lacks",
     on("/openapi.json", field("components.schemas.ModelId.enum", ["old"]))),
    ("a key not needed", "keys.required", "status is 200", on(INFO, status(200), 401)),
    ("x-api-key ignored", "keys.headers", "status is 401",
     lambda exchange: "x-api-key" in exchange.asked and status(401)(exchange)),
    ("the key echoed", "keys.not-echoed", "holds the key", on(CHAT, echo_key, 400)),
    ("a 500 for bad JSON", "errors.malformed", "status is 500", on(RESPONSES, status(500), 400)),
    ("a 404 for a model", "errors.unknown-model", "status is 404", on(CHAT, status(404), 400)),
    ("no near match", "errors.model-not-found", "suggest", on(CHAT, field("error.message", "no"), 400)),
    ("no code", "errors.shape", "error.code", on(MODELS, field("error.code", None), 401)),
    ("a wandering code", "errors.stable-code", "and then",
     on(CHAT, field("error.code", lambda code: f"{code}{next(numbers)}"), 400)),
    ("no top-level type", "errors.messages-type", "`type`", on(MESSAGES, field("type", GONE), 400)),
    ("no usage", "dialects.answer", "no usage", on(GEMINI, field("usageMetadata", GONE))),
    ("thinking left on", "dialects.chat-reasoning", "thought",
     on(CHAT, field("choices.0.message.reasoning_content", "Hmm"))),
    ("max_tokens optional", "dialects.messages-max-tokens", "status is 200", on(MESSAGES, accept, 400)),
    ("thinking unasked", "dialects.messages-thinking", "thinking", on(MESSAGES, field("content.0.type", "thinking"))),
    ("chat roles refused", "dialects.messages-chat-style", "status is 400", on(MESSAGES, status(400))),
    ("a previous response ignored", "responses.store", "status is 200", on(RESPONSES, status(200), 400)),
    ("a response not kept", "responses.store", "no longer",
     on(RESPONSES, field("usage.input_tokens", 1), holding=b"previous_response_id")),
    ("a Response cut short", "responses.fields", "`top_logprobs` is missing", on(RESPONSES, field("top_logprobs", GONE))),
    ("a setting not echoed", "responses.echo", "`truncation`", on(RESPONSES, field("truncation", "disabled"))),
    ("a reference dropped", "responses.references", "status is 200", on(RESPONSES, status(200), 404)),
    ("a conversation not kept", "responses.conversation", "first item",
     on("/v1/conversations/.*/items", field("data", []))),
    ("an event lost on resuming", "responses.background", "not the rest",
     on(f"{RESPONSES}/.*", without_event("output_item.added"), stream=True)),
    ("nothing compacted", "responses.compact", "no compaction", on(f"{RESPONSES}/compact", field("output", []))),
    ("a WebSocket declined", "responses.websocket", "status is 426", on(RESPONSES, status(426), 401)),
    ("a message lost", "responses.websocket", "`response.output_item.added` is missing",
     on(RESPONSES, text(".*output_item.added.*\n", ""), 101)),
    ("a turn forgotten", "responses.websocket", "no longer",
     on(RESPONSES, text(r'"input_tokens":\d+', '"input_tokens":1'), 101, holding=b"previous_response_id")),
    ("hints refused", "dialects.responses-hints", "status is 400", on(RESPONSES, status(400))),
    ("a tool dropped in silence", "dialects.hosted-tools", "missing", on(RESPONSES, header("x-omitted-tools", GONE))),
    ("an older RateLimit draft", "limits.fields", "quoted name", on(CATALOG, header("ratelimit", "limit;r=1;t=1"))),
    ("RateLimit unparsable", "limits.fields", "structured", on(TRIAL, header("ratelimit", "limit=120, reset=6"))),
    ("a quota that never falls", "limits.shared", "in a row",
     on("/api/(catalog|agent-key)", header("ratelimit", '"public";r=119;t=60'))),
    ("a fractional wait", "limits.retry-after", "1.5", on(CHAT, header("retry-after", "1.5"))),
    ("other trial terms", "trial.offer", "budgetUsd", on(TRIAL, field("budgetUsd", 0.02))),
    ("a trial key that fails", "trial.mint", "status is 401", on(TRIAL, field("key", "not-a-key"))),
    ("an ISO sunset", "deprecation.sunset", "2099", on(COUNT, header("sunset", "2099-01-01"))),
    ("a boolean deprecation", "deprecation.format", "true", on(COUNT, header("deprecation", "true"))),
    ("a deprecation kept quiet", "deprecation.announced", "missing", on(COUNT, header("deprecation", GONE))),
    ("a false deprecation", "deprecation.announced", "present", on(CHAT, header("deprecation", "@1"))),
    ("a malformed event", "schema.samples", "SSE event",
     on(CHAT, text('"created":', '"created":null,"x":'), stream=True)),
    ("a missing field", "schema.listServedModels", "`object` is missing", on(MODELS, field("object", GONE))),
    ("another content type", "schema.getHealth", "Content-Type", on("/api/health", header("content-type", "a/b"))),
    ("an undocumented status", "schema.listModelMetadata", "418", on(INFO, status(418))),
    ("an open listing", "schema.listModelMetadata", "status is 200", on(INFO, status(200), 401)),
    ("an invalid body accepted", "schema.createCohereChat", "forbids", accept_anything()),
    ("a crash on a bad body", "schema.createCohereChat", "500", on(COHERE, status(500), 400)),
    ("what OpenAI's SDK demands", "sdk.openai", "created_at", on(RESPONSES, field("created_at", GONE))),
    ("what AzureOpenAI demands", "sdk.azure", "created", on(AZURE, field("created", GONE))),
    ("what Anthropic's SDK demands", "sdk.anthropic", "display_name", on(MODELS, field("data.0.display_name", GONE))),
    ("what AnthropicVertex demands", "sdk.vertex", "role", on(VERTEX, field("role", "model"))),
    ("what Google's SDK demands", "sdk.gemini", "JSON", on(GEMINI, text(r"\Z", "data: [DONE]\n\n"), stream=True)),
    ("what Cohere's SDK demands", "sdk.cohere", "finish_reason", on(COHERE, field("finish_reason", GONE))),
    ("a completion never ended", "streams.completions", "`[DONE]` is missing",
     on(COMPLETIONS, without_event("DONE"), stream=True)),
    ("a playground stream cut short", "streams.playground", "`message_stop` is missing",
     on("/console/playground/messages", without_event("message_stop"), stream=True)),
    ("a last chunk with no finish", "sdk.completions", "finish_reason",
     on(COMPLETIONS, text('"finish_reason":"stop"', '"finish_reason":null'), stream=True)),
    ("an open admin API", "keys.admin", "status is 200", on("/admin/teams", status(200), 403)),
    ("an open operator's page", "schema.showTeams", "status is 200", on("/console/teams", status(200), 403)),
    ("a page where JSON is declared", "errors.shape", "error.message",
     on(CHAT, lambda exchange: (text("^", "<p>")(exchange), header("content-type", "text/html")(exchange)), 400)),
    ("a redirect in place of a page", "schema.showPlayground", "303", on("/console/playground", status(303))),
    ("a file's bytes changed", "sdk.batches", "bytes", on("/openai/files/.*/content", text("hello", "hullo"))),
    ("a file's size changed", "sdk.gemini-files", "size", on("/v1(beta)?/files/.*", field("sizeBytes", "1"))),
    ("what a run's type demands", "sdk.assistants", "instructions", on(RUN, field("instructions", GONE))),
    ("a link to nothing", "links.createThreadMessage", "does not find",
     on("/v1/threads/.*/messages", field("thread_id", "thread_other"))),
    ("a file that outlives its deletion", "links.deleteFile", "still there", on("/v1/files/[^/]+", revive, 404)),
]
# Each of these also names the task whose model the deployment lists, beside its chat models.
TASK_PLANTS = [
    ("chat", "a search's fee lost", "tools.web-search", "Cost", on(MESSAGES, header(COST, plus("-0.0002")))),
    ("chat", "a search not counted", "tools.web-search", "searches",
     on(RESPONSES, field("usage.server_tool_use", GONE))),
    ("chat", "a page cited that was not found", "tools.web-search", "cites",
     on(MESSAGES, text('"web_search_result","url":"https', '"web_search_result","url":"http'))),
    ("chat", "a listing charged for", "tools.mcp", "Cost", on("/mcp/tickets", header(COST, "0.0001"))),
    ("chat", "a call without approval", "tools.mcp", "approval",
     on(RESPONSES, text("mcp_approval_request", "mcp_call"))),
    ("embedding", "no id on an embedding", "headers.ids", "missing",
     on("/openai/deployments/embedding/embeddings", header("inference-id", GONE))),
    ("embedding", "an unknown store searched", "responses.file-search", "status is 200", on(RESPONSES, status(200), 404)),
    ("embedding", "a passage not found", "responses.file-search", "what was found",
     on(RESPONSES, text("The word is", "A word was"))),
    ("embedding", "another file cited", "responses.file-search", "the cited file",
     on(RESPONSES, text('(file_citation[^}]*"file_id":")', r"\1x"))),
    ("embedding", "a token not shown", "money.cost", "should be",
     on(".*:predict", field("predictions.1.embeddings.statistics.token_count", plus(1)))),
    ("embedding", "what an embedding's type demands", "sdk.embeddings", "index",
     on("/openai/.*/embeddings", field("data.0.index", GONE))),
    ("embedding", "no vector for Vertex", "sdk.gemini-embeddings", "no vector", on(".*:predict", field("predictions", []))),
    ("embedding", "what Cohere's embeddings demand", "sdk.cohere-embed", "id", on("/v2/embed", field("id", GONE))),
    ("embedding", "a search that finds nothing", "sdk.vector-stores", "does not find", on(".*/search", field("data", []))),
    ("rerank", "a search not charged", "money.cost", "should be", on("/v2/rerank", header(COST, plus("-0.0001")))),
    ("rerank", "two searches for one", "money.units", "searches", on("/v1/rerank", field("usage.search_units", 2))),
    ("rerank", "no score", "sdk.cohere-rerank", "relevance_score", on("/v2/rerank", field("results.0.relevance_score", GONE))),
    ("moderation", "a moderation charged twice", "money.spend", "rose by", surcharge("/v1/moderations")),
    ("moderation", "a verdict lost", "sdk.moderations", "two results", on("/v1/moderations", field("results", lambda r: r[:1]))),
    ("image", "an image paid for and not sent", "money.cost", "should be", on("/v1/images/variations", field("data", []))),
    ("image", "a dear image shown as cheap", "money.image-variants", "should be",
     on(".*/generations", field("usage.quality", "low"))),
    ("image", "two prices for an image", "models.unit-prices", "differ", on(CATALOG, text('"perImage":0.0004', '"perImage":0.4'))),
    ("image", "a preview as the end", "streams.image", "`image_generation.completed` is missing",
     on(".*/generations", text("completed", "partial_image", 0), stream=True)),
    ("image", "an edit under another name", "streams.image-edit", "is out of place",
     on(".*/edits", text("image_edit", "image_generation", 0), stream=True)),
    ("image", "what an image's type demands", "sdk.images", "created", on("/v1/images/edits", field("created", GONE))),
    ("image", "a malformed answer to an upload", "schema.createImageVariation", "`created` is missing",
     on("/v1/images/variations", field("created", GONE))),
    ("transcription", "audio rounded up", "money.cost", "should be", on(TRANSCRIPTIONS, header(COST, plus("1e-12")))),
    ("transcription", "a whole second billed", "money.units", "seconds", on(TRANSCRIPTIONS, field("usage.seconds", 1))),
    ("transcription", "a transcript never done", "streams.transcription", "`transcript.text.done` is missing",
     on(TRANSCRIPTIONS, without_event("text.done"), stream=True)),
    ("transcription", "what a transcript's type demands", "sdk.transcriptions", "text", on(TRANSCRIPTIONS, field("text", GONE))),
    ("speech", "a cost on plain audio", "headers.stream", "is present", on(SPEECH, header(COST, "0"))),
    ("speech", "plain audio overcharged", "money.stream-spend", "rose by", surcharge(SPEECH)),
    ("speech", "speech never done", "streams.speech", "`speech.audio.done` is missing", on(SPEECH, without_event("audio.done"), stream=True)),
    ("speech", "silence", "sdk.speech", "no audio", on(SPEECH, text("(?s).*", ""))),
    ("chat", "what a job's type demands", "sdk.fine-tuning", "seed", on("/v1/fine_tuning/jobs", field("seed", GONE))),
]
EMBEDDINGS, TOOL, CUT = "/v1/embeddings", b"tool_choice", b"Count from"
# The rules that all three ways to generate share are planted in each.
VENDOR_PLANTS = [
    *(row for path, api in ((CHAT, "openai.chat"), (RESPONSES, "openai.responses"), (MESSAGES, "anthropic.messages"))
      for row in [
        (f"{api}: no text", f"{api}.answer", "no text", on(path, text("Hello there", ""))),
        (f"{api}: instructions refused", f"{api}.inputs", "gets a 400", on(path, status(400), holding=b"Be brief")),
        (f"{api}: a crash on an image", f"{api}.image", "image gets a 500", on(path, status(500), holding=b"png")),
        (f"{api}: too long", f"{api}.limit", "17 tokens", on(path, text('(?<=_tokens":)16', "17"))),
        (f"{api}: cut in silence", f"{api}.limit", "in a stream ends as",
         on(path, text('"(length|incomplete|max_tokens)"', '"stop"', 0), stream=True)),
        (f"{api}: another tool", f"{api}.tools", "tool's name", on(path, text("set_unit", "other", 0), stream=True)),
        (f"{api}: a result refused", f"{api}.tool-result", "gets a 400", on(path, status(400), holding=b"call12345")),
        (f"{api}: a schema ignored", f"{api}.structured", "does not follow", on(path, text("kelvin", "hot", 0))),
        (f"{api}: a crash on a mistake", f"{api}.bad-requests", "not JSON gets a 500", on(path, status(500), 400)),
        (f"{api}: a wrong key as a 400", f"{api}.key", "wrong key gets a 400", on(path, status(400), 401)),
        (f"{api}: no message", f"{api}.error-types", "`error.message` is missing",
         on(path, field("error.message", GONE), 400)),
        (f"{api}: no model", f"{api}.types", "`model` is missing", on(path, field("model", GONE))),
        (f"{api}: a number for a model", f"{api}.event-types", "model` is a number",
         on(path, text('"model":"m"', '"model":1'), stream=True)),
        (f"{api}: broken JSON", f"{api}.sdk", "the SDK raises", on(path, text("data: {", "data: {{"), stream=True)),
    ]),
    ("a stop sequence kept", "openai.chat.stop", "part of the answer", on(CHAT, text(' 9"', ' 9 10"'))),
    ("a stop sequence kept in Messages", "anthropic.messages.stop", "part of", on(MESSAGES, text(' 9"', ' 9 10"'))),
    ("a demand ignored", "openai.chat.tools", "no call comes",
     on(CHAT, field("choices.0.message.tool_calls", GONE), holding=TOOL)),
    ("a total that is no sum", "openai.chat.answer", "total_tokens", on(CHAT, field("usage.total_tokens", plus(1)))),
    ("chat with no [DONE]", "openai.chat.stream", "`[DONE]` is missing", on(CHAT, without_event("DONE"), stream=True)),
    ("no role in any chunk", "openai.chat.stream", "delta.role", on(CHAT, text('"role"', '"x"', 0), stream=True)),
    ("a choice beside the usage", "openai.chat.stream-usage", "not empty",
     on(CHAT, text(r'"choices":\[\]', '"choices":[{"index":0,"delta":{}}]'), stream=True)),
    ("the new limit ignored", "openai.chat.completion-limit", "99 tokens",
     on(CHAT, field("usage.completion_tokens", 99), holding=CUT)),
    ("text in no part", "openai.responses.stream", "`response.content_part.added` is missing",
     on(RESPONSES, without_event("content_part.added"), stream=True)),
    ("a delta lost", "openai.responses.stream", "do not add up",
     on(RESPONSES, without_event("output_text.delta"), stream=True)),
    ("an item under two ids", "openai.responses.stream", "different ids",
     on(RESPONSES, text('"item_id":"', '"item_id":"x'), stream=True)),
    ("a null phase", "openai.responses.open-responses", "`output[message].phase` is null",
     on(RESPONSES, text('"role":"assistant"', '"role":"assistant","phase":null'))),
    ("a turn not recalled", "openai.responses.previous", "not recalled",
     on(RESPONSES, field("usage.input_tokens", 1), holding=b"previous_response_id")),
    ("no compaction item", "openai.responses.compact", "no compaction", on(f"{RESPONSES}/compact", field("output", []))),
    ("a lost turn under another code", "openai.responses.websocket", "closed WebSocket",
     on(RESPONSES, text("previous_response_not_found", "gone"), 101)),
    ("vectors out of order", "openai.embeddings.answer", "the indexes", on(EMBEDDINGS, field("data", lambda d: d[::-1]))),
    ("base64 ignored", "openai.embeddings.base64", "type str",
     on(EMBEDDINGS, field("data.0.embedding", [1.5]), holding=b"base64")),
    ("dimensions ignored", "openai.embeddings.dimensions", "another size",
     on(EMBEDDINGS, field("data.0.embedding", lambda v: v * 2), holding=b"dimensions")),
    ("a crash on no input", "openai.embeddings.bad-requests", "gets a 500", on(EMBEDDINGS, status(500), 400)),
    ("no owner", "openai.models.list", "`owned_by` is missing", on(MODELS, field("data.0.owned_by", GONE))),
    ("another model", "openai.models.retrieve", "`id`", on(f"{MODELS}/m", field("id", "other"))),
    ("no end of the list", "anthropic.models.list", "has_more", on(MODELS, field("has_more", GONE))),
    ("no display name", "anthropic.models.retrieve", "display_name", on(f"{MODELS}/m", field("display_name", GONE))),
    ("a block left open", "anthropic.messages.stream", "`content_block_stop` is missing",
     on(MESSAGES, without_event("content_block_stop"), stream=True)),
    ("no event lines", "anthropic.messages.stream", "`event:`", on(MESSAGES, text("event: .*\n", "", 0), stream=True)),
    ("one count for all", "anthropic.count-tokens", "from 7 to 7", on(COUNT, field("input_tokens", 7))),
]
CODE_PLANTS = [
    ("a wrong output", "responses.code-interpreter", "what the code printed", on(RESPONSES, text('"logs":"', '"logs":"1'))),
    ("a call not charged", "responses.code-interpreter", "should be", on(RESPONSES, header(COST, "0.0001"))),
    ("a made file changed", "responses.code-interpreter", "the made file", on("/v1/containers/.*", text("word", "ward"))),
]
# fmt: on


def _site(configure, data):
    upstream = TuningProvider()
    deployment = ThreadDeployment(configure(upstream), data)
    proxy = Proxy(deployment.url)
    yield proxy, deployment.customer().key
    for server in (proxy, deployment, upstream):
        server.stop()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    yield from _site(rich_config, tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def site_of_every_task(tmp_path_factory):
    yield from _site(every_task_config, tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def site_with_code(tmp_path_factory):
    yield from _site(lambda upstream: with_code(rich_config(upstream)), tmp_path_factory.mktemp("data"))


def expect_caught(site, check, words, plant):
    """The words show that the plant is the cause. `tox -e conformance` shows that the check otherwise passes."""
    proxy, key = site
    proxy.reset()
    proxy.tamper = plant
    document = None if check.startswith("sdk.") else with_few_aliases()
    subject = check.partition(".")[0]
    profile = subject if subject in VENDORS else "full"
    result = judge(proxy.url, key, check, document, profile=profile, allow=("mint", "train", "uncapped"))
    assert result.outcome == "fail", result.details
    assert words in result.reason
    assert result.evidence
    assert key not in result.details


@pytest.mark.parametrize(("check", "words", "plant"), [pytest.param(*row[1:], id=row[0]) for row in PLANTS])
def test_a_planted_violation_is_caught_by_its_check(site, check, words, plant):
    expect_caught(site, check, words, plant)


@pytest.mark.parametrize(
    ("task", "check", "words", "plant"), [pytest.param(row[0], *row[2:], id=row[1]) for row in TASK_PLANTS]
)
def test_a_violation_on_another_task_is_caught_by_its_check(site_of_every_task, task, check, words, plant):
    expect_caught(site_of_every_task, check, words, listing_only(task, plant))


@pytest.mark.parametrize(
    ("check", "words", "plant"), [pytest.param(*row[1:], id=row[0]) for row in VENDOR_PLANTS]
)
def test_a_broken_promise_of_a_vendor_is_caught_by_its_check(site_of_every_task, check, words, plant):
    expect_caught(site_of_every_task, check, words, plant)


@pytest.mark.parametrize(
    ("check", "words", "plant"),
    [
        ("trial.rate", None, None),
        ("trial.rate", "Cost is present", on(CHAT, header(COST, "0"), 429)),
        ("limits.drained", None, None),
        ("limits.drained", "Retry-After", on(CATALOG, header("retry-after", GONE), 429)),
    ],
)
def test_a_drained_limit_is_judged(deploy, upstream, check, words, plant):
    customer = deploy(rich_config(upstream)).customer()
    proxy = Proxy(customer.url)
    proxy.tamper = plant or proxy.tamper
    result = judge(proxy.url, customer.key, check, allow=("mint", "drain"))
    proxy.stop()
    assert result.outcome == ("fail" if plant else "pass"), result.details
    assert not plant or words in result.reason


@pytest.mark.parametrize(
    "check", ["responses.file-search", "responses.websocket", "tools.web-search", "tools.mcp"]
)
def test_without_a_plant_the_checks_of_several_steps_pass(site_of_every_task, check):
    proxy, key = site_of_every_task
    proxy.reset()
    for url in (proxy.url, proxy.origin):
        result = judge(url, key, check)
        assert result.outcome == "pass", result.details


@needs_bubblewrap
def test_the_check_of_the_code_interpreter_passes_and_catches_its_plants(site_with_code):
    proxy, key = site_with_code
    for check in ("responses.code-interpreter", "dialects.hosted-tools"):
        result = judge(proxy.url, key, check)
        assert result.outcome == "pass", result.details
    for _, *row in CODE_PLANTS:
        expect_caught(site_with_code, *row)


def test_every_written_check_has_a_plant():
    planted = {row[-3] for row in PLANTS + CODE_PLANTS + TASK_PLANTS + VENDOR_PLANTS} | {
        "trial.rate",
        "limits.drained",
    }
    checks = [check for profile in ("full", *VENDORS) for check in runner.choose(profile)]
    written = {check.id for check in checks if not check.id.startswith(("schema.", "links."))}
    assert written <= planted
