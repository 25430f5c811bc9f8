"""The Converse protocol, towards an upstream."""

from dataclasses import replace
from urllib.parse import quote

from ...conversation import Fragment, Json, Request, cache_marks
from ..codec import Target, UpstreamCodec
from ..content import set_fields
from ..messages.upstream import MessagesUpstream
from .models import features_of, foundation_model
from .upstream_answer import AnswerReader
from .upstream_request import PromptWriter, with_office_files_as_urls
from .upstream_settings import write_claude_settings, write_other_settings, write_output_config


class BedrockUpstream(UpstreamCodec):
    """Writes a request for Converse, and reads its answer.

    Converse has Messages' rules for turns, and hands Claude's own fields on to it. So a request is first
    written as Messages, which keeps those rules in one place, and then respelled.
    """

    path = "/model/{model}/converse"
    stream_path = "/model/{model}/converse-stream"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._reader = AnswerReader(target.issuer)

    @staticmethod
    def path_fields(model: str) -> dict[str, str]:
        # An ARN's slash must be escaped. A colon must not: aiohttp would unescape it after it was signed.
        ids = {"model": model, "foundation_model": foundation_model(model)}
        return {name: quote(value, safe=":") for name, value in ids.items()}

    def write(self, request: Request) -> Json:
        is_claude = self.target.abilities is not None  # no other family has abilities over this protocol
        features = features_of(self.target.model, is_claude=is_claude)
        written = replace(request, messages=with_office_files_as_urls(request.messages))
        if not is_claude:
            written.thinking, written.sampling, written.parallel_tool_calls = None, {}, None
        source = MessagesUpstream(self.target).write(written)
        if not is_claude and request.tool_choice and request.tool_choice.mode == "none":
            source.pop("tools", None)  # Converse has no such choice
        for tool in () if features.strict_tools else source.get("tools", ()):
            if tool.pop("strict", None):
                request.notes.drop("tools.strict")

        body = PromptWriter(features).write(source)
        if not features.cache_ttl and any(mark.ttl == "1h" for mark in cache_marks(request)):
            request.notes.drop("cache_control.ttl")
        if is_claude:
            common, own = write_claude_settings(source)
            refused = [each for each in request.betas if each.startswith(features.refused_betas)]
            request.notes.drop(*(f"anthropic-beta:{each}" for each in refused))
            if betas := [each for each in request.betas if each not in refused]:
                own["anthropic_beta"] = betas
        else:
            common, own = write_other_settings(request, features)
        match source.get("tool_choice") if "toolConfig" in body else None:
            case {"type": "none"} | {"disable_parallel_tool_use": True} as choice:
                own["tool_choice"] = choice
            case {"type": "any"}:
                body["toolConfig"]["toolChoice"] = {"any": {}}
            case {"type": "tool", "name": name}:
                body["toolConfig"]["toolChoice"] = {"tool": {"name": name}}
        optional = {
            "inferenceConfig": common,
            "additionalModelRequestFields": own,
            "additionalModelResponseFieldPaths": ["/stop_sequence"] if is_claude and request.stop else None,
            "outputConfig": write_output_config(source),
        }
        return body | {name: value for name, value in optional.items() if value}

    def write_count(self, body: Json) -> Json:
        counted = set_fields(body, "messages", "system", "toolConfig", "additionalModelRequestFields")
        return {"input": {"converse": counted}}

    def read_whole(self, body: Json) -> list[Fragment]:
        return self._reader.read_whole(body)

    def read_event(self, data: Json) -> list[Fragment]:
        return self._reader.read_event(data)
