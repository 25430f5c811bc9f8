"""The Messages protocol, towards an upstream."""

from ...conversation import (
    Fragment,
    Json,
    Request,
)
from ..codec import Target, UpstreamCodec
from ..content import set_fields
from ..fields import name_changed
from .upstream_answer import AnswerReader
from .upstream_request import with_cache, write_format, write_prompt, write_tools
from .upstream_settings import write_settings

_COUNTED_FIELDS = (
    "anthropic_version",
    "system",
    "messages",
    "tools",
    "tool_choice",
    "thinking",
    "output_config",
    "cache_control",
    "context_management",
    "mcp_servers",
    "output_format",
)


class MessagesUpstream(UpstreamCodec):
    """Writes a request for an upstream's `/v1/messages`, and reads its answer."""

    path = "/messages"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._reader = AnswerReader(target.issuer)

    def write(self, request: Request) -> Json:
        max_tokens = request.max_tokens or self.target.output_limit
        body: Json = {
            "model": self.target.model,
            "max_tokens": max_tokens,
            **write_prompt(request.messages),
            **write_tools(request),
            **write_settings(request, self.target.abilities, max_tokens),
        }
        if request.output_format:
            name_changed(request, "format_name")
            body.setdefault("output_config", {})["format"] = write_format(request.output_format)
        if request.stop:
            body["stop_sequences"] = request.stop
        if version := self.target.quirks.version_in_body:
            body["anthropic_version"] = version
            del body["model"]
        if request.stream:
            body["stream"] = True
        return with_cache(body, request.cache)

    def write_count(self, body: Json) -> Json:
        """The body for `count_tokens`, which refuses the fields that only generation has."""
        return {"model": self.target.model} | set_fields(body, *_COUNTED_FIELDS)

    def read_whole(self, body: Json) -> list[Fragment]:
        return self._reader.read_whole(body)

    def read_event(self, data: Json) -> list[Fragment]:
        return self._reader.read_event(data)
