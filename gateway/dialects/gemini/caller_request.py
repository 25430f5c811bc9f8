"""Reads a caller's Gemini body as a Request."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from ....generated import models as wire
from ...conversation import (
    Effort,
    HostedKind,
    HostedTool,
    Json,
    Original,
    OutputFormat,
    Request,
    Thinking,
    Tool,
    ToolChoice,
)
from ...errors import BadRequest
from ...limits.json_text import json_as_text
from ..content import refuse_fields
from ..fields import table
from .contents import ContentsReader
from .spelling import fields, in_both_spellings, json_schema, keep_for_google, refuse

SAMPLING_FIELDS = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
}

_TEXT_ONLY = "this model generates only text"
_REFUSED = {
    "cachedContent": "no prompt is stored",
    "store": "no prompt is stored",
    "continuationToken": "no answer is stored",
    "modelArmorConfig": "its templates are the operator's",
    "outputConfig": "an answer is stored nowhere",
}
_REFUSED_SETTINGS = dict.fromkeys(
    ("routingConfig", "modelConfig", "modelSelectionConfig"), "the operator sets the routes"
)
_GOOGLES_SETTINGS = {
    **dict.fromkeys(
        ("speechConfig", "imageConfig", "audioTranscriptionConfig", "translationConfig"), _TEXT_ONLY
    ),
    **dict.fromkeys(
        ("audioTimestamp", "enableAffectiveDialog", "enableEnhancedCivicAnswers"),
        "only Google's own service has it",
    ),
}
# Of the others, some read the operator's own stores, and some have no price.
_HOSTED_KINDS: dict[str, HostedKind] = {
    **dict.fromkeys(("googleSearch", "googleSearchRetrieval"), "web_search"),
    "urlContext": "web_fetch",
    **dict.fromkeys(("codeExecution", "computerUse"), "other"),  # Google charges only for their tokens
}
_PART = table(
    "text thought thoughtSignature functionCall mediaResolution",
    inlineData=table("mimeType data displayName"),
    fileData=table("mimeType fileUri displayName"),
)
_CONTENT = table("role", parts=_PART | {"functionResponse": table("id name response", parts=_PART)})
FIELDS = in_both_spellings(
    table(
        "model serviceTier",
        contents=_CONTENT,
        systemInstruction=_CONTENT,
        tools=table(
            "googleSearch googleSearchRetrieval enterpriseWebSearch",
            functionDeclarations=table(
                "name description parameters parametersJsonSchema response responseJsonSchema behavior"
            ),
        ),
        toolConfig=table("", functionCallingConfig=table("mode allowedFunctionNames")),
        generationConfig=table(
            "maxOutputTokens candidateCount stopSequences responseLogprobs logprobs responseMimeType "
            "responseSchema responseJsonSchema responseFormat responseModalities mediaResolution "
            + " ".join(SAMPLING_FIELDS.values()),
            thinkingConfig=table("includeThoughts thinkingBudget thinkingLevel"),
        ),
    )
)
_NO_FILTER = ("OFF", "BLOCK_NONE", "HARM_BLOCK_THRESHOLD_UNSPECIFIED")
_CALLING = "toolConfig.functionCallingConfig"


def read_request(model: str, source: wire.GeminiRequest, *, stream: bool = False) -> Request:
    body = fields(source)
    config = fields(body.get("generationConfig"))
    original = Original("gemini")
    _check_settings(body, config, original)
    reader = ContentsReader(config.get("mediaResolution"), original)
    tools, choice = original.tools, original.tool_choice = _tools(body, original)
    return Request(
        model=model,
        messages=[
            *reader.system(body.get("systemInstruction"), "systemInstruction"),
            *reader.turns(body["contents"]),
        ],
        tools=tools,
        tool_choice=choice,
        max_tokens=config.get("maxOutputTokens"),
        n=config.get("candidateCount") or 1,
        stream=stream,
        stop=config.get("stopSequences") or [],
        sampling=_sampling(config),
        logprobs=_logprobs(config),
        output_format=_output_format(config, original),
        thinking=_thinking(thinking_config(body)),
        source=cast(Json, source),
        original=original,
        hosted_tools=_hosted_tools(body, has_functions=bool(tools)),
        shows_reasoning=bool(thinking_config(body).get("includeThoughts")),
    )


def read_count_request(model: str, source: wire.GeminiCountRequest) -> Request:
    body = fields(source)
    request = body.get("generateContentRequest") or cast(wire.GeminiRequest, body)
    if not request.get("contents"):
        raise BadRequest("contents or generateContentRequest is required", param="contents")
    return read_request(model, request)


def _hosted_tools(body: wire.GeminiRequest, *, has_functions: bool) -> list[HostedTool]:
    hosted = []
    for index, tool in enumerate(body.get("tools") or ()):
        for name, options in cast(Json, fields(tool)).items():
            if name != "functionDeclarations":
                searches = name.startswith(("googleSearch", "enterpriseWebSearch"))
                advice = "this model's server cannot search the web" if searches else "remove it"
                param, definition = f"tools[{index}].{name}", options if isinstance(options, dict) else {}
                hosted.append(HostedTool(name, param, definition, _HOSTED_KINDS.get(name), advice))
                hosted[-1].is_optional = searches and has_functions
    return hosted


def thinking_config(body: wire.GeminiRequest) -> wire.GeminiThinkingConfig:
    return fields(fields(fields(body).get("generationConfig")).get("thinkingConfig"))


def _check_settings(
    body: wire.GeminiRequest, config: wire.GeminiGenerationConfig, original: Original
) -> None:
    refuse_fields(body, _REFUSED)
    refuse(config, _REFUSED_SETTINGS, "generationConfig")
    keep_for_google(config, _GOOGLES_SETTINGS, "generationConfig", original)
    if any(
        each.upper() not in ("TEXT", "MODALITY_UNSPECIFIED")
        for each in config.get("responseModalities") or ()
    ):
        original.needs_provider("generationConfig.responseModalities", _TEXT_ONLY)
    for index, setting in enumerate(body.get("safetySettings") or ()):
        if (setting.get("threshold") or "OFF").upper() not in _NO_FILTER:
            original.needs_provider(
                f"safetySettings[{index}].threshold", "this model's server has no such filter"
            )


def _tools(body: wire.GeminiRequest, original: Original) -> tuple[list[Tool], ToolChoice | None]:
    tools = [
        _function(fields(function), f"tools[{index}].functionDeclarations[{place}]", original)
        for index, tool in enumerate(body.get("tools") or ())
        for place, function in enumerate(fields(tool).get("functionDeclarations") or ())
    ]
    config = fields(fields(body.get("toolConfig")).get("functionCallingConfig"))
    mode, allowed = (config.get("mode") or "").upper(), set(config.get("allowedFunctionNames") or ())
    if not allowed <= {tool.name for tool in tools}:
        param = f"{_CALLING}.allowedFunctionNames"
        raise BadRequest(f"{param} must name only declared functions", param=param)
    if mode == "ANY" and not (tools or _hosted_tools(body, has_functions=False)):
        raise BadRequest(
            f"{_CALLING}.mode demands a call, but no function is declared", param=f"{_CALLING}.mode"
        )
    if mode == "ANY" and len(allowed) == 1:
        return tools, ToolChoice("required", *allowed)
    if allowed:
        tools = [tool for tool in tools if tool.name in allowed]
    if mode == "VALIDATED":
        tools = [replace(tool, strict=True) for tool in tools]
    choices = {"ANY": ToolChoice("required"), "NONE": ToolChoice("none"), "AUTO": ToolChoice("auto")}
    return tools, choices.get(mode) if tools else None


def _function(function: wire.GeminiFunction, where: str, original: Original) -> Tool:
    if (function.get("behavior") or "").upper() == "NON_BLOCKING":
        original.needs_provider(f"{where}.behavior", "the model waits for every call")
    description = function.get("description")
    if returns := _either_schema(function, "response", "responseJsonSchema", where):
        description = f"{description or ''}\n\nReturns: {json_as_text(returns)}".lstrip()
    return Tool(
        function["name"], description, _either_schema(function, "parameters", "parametersJsonSchema", where)
    )


def _either_schema(holder: Mapping[str, Any], first: str, second: str, where: str) -> Json | None:
    if holder.get(first) and holder.get(second):
        raise BadRequest(f"{where}.{first} cannot go with {second}", param=f"{where}.{first}")
    schema = holder.get(first) or holder.get(second)
    return json_schema(schema) if schema else None


def _sampling(config: Mapping[str, Any]) -> Json:
    sampling = {name: config[field] for name, field in SAMPLING_FIELDS.items() if field in config}
    if (sampling.get("top_p"), sampling.get("top_k")) == (0.95, 64):
        # Gemini's defaults, which Gemini CLI always spells out. Many engines would refuse them.
        del sampling["top_p"], sampling["top_k"]
    # Google's Python SDK writes topK as 40.0.
    return {name: int(value) if name in ("top_k", "seed") else value for name, value in sampling.items()}


def _logprobs(config: wire.GeminiGenerationConfig) -> int | None:
    if config.get("responseLogprobs"):
        return int(config.get("logprobs") or 0)
    if config.get("logprobs"):
        raise BadRequest(
            "generationConfig.logprobs needs responseLogprobs", param="generationConfig.logprobs"
        )
    return None


def _output_format(config: wire.GeminiGenerationConfig, original: Original) -> OutputFormat | None:
    media_type, param = config.get("responseMimeType"), "generationConfig.responseMimeType"
    schema = _either_schema(config, "responseSchema", "responseJsonSchema", "generationConfig")
    formats = config.get("responseFormat") or []
    for each in map(fields, formats if isinstance(formats, list) else [formats]):
        where = "generationConfig.responseFormat"
        if other := next((name for name in ("audio", "image", "video") if name in each), None):
            original.needs_provider(f"{where}.{other}", _TEXT_ONLY)
        if text := fields(each.get("text")):
            media_type, param = text.get("mimeType"), f"{where}.text.mimeType"
            schema = json_schema(given) if (given := text.get("schema")) else schema
    media_type = (media_type or "").lower().replace("_", "/")  # the newer field says APPLICATION_JSON
    if media_type == "application/json" or (schema and not media_type):
        return OutputFormat(schema)
    if schema or media_type not in ("", "text/plain"):
        original.needs_provider(param, "use application/json, or text/plain without a schema")
    return None


def _thinking(config: wire.GeminiThinkingConfig) -> Thinking | None:
    budget, level = config.get("thinkingBudget"), (config.get("thinkingLevel") or "").lower()
    if budget == 0:
        return Thinking("none")
    effort = None if level in ("", "thinking_level_unspecified") else cast(Effort, level)
    if effort or budget or config.get("includeThoughts"):
        return Thinking(effort, int(budget) if budget and budget > 0 else None)
    return None
