"""Speaks to the Gemini API, or to Gemini on Vertex AI."""

from ...conversation import (
    Fragment,
    Json,
    Message,
    Request,
    Text,
)
from ..codec import Target, UpstreamCodec
from .upstream_answer import AnswerReader
from .upstream_request import PromptWriter, write_tools
from .upstream_settings import UNKNOWN_MODEL, write_settings

_ONE_CALL = Message("system", [Text("Call at most one function in each turn.")])  # there is no switch for it


class GeminiUpstream(UpstreamCodec):
    """Writes a request for an upstream's `generateContent`, and reads its answer."""

    path = "/models/{model}:generateContent"
    stream_path = "/models/{model}:streamGenerateContent?alt=sse"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._abilities = target.abilities or UNKNOWN_MODEL
        self._reader = AnswerReader(target.issuer)

    def write(self, request: Request) -> Json:
        rules = [_ONE_CALL] if request.tools and request.parallel_tool_calls is False else []
        body = self._write_prompt(rules + request.messages) | write_tools(request)
        config = write_settings(request, self._abilities)
        return body | {"generationConfig": config} if config else body

    def _write_prompt(self, messages: list[Message]) -> Json:
        return PromptWriter(self._abilities, call_ids=self.target.quirks.call_ids).write(messages)

    def write_count(self, body: Json) -> Json:
        """The Gemini API counts tools and the system instruction only inside a whole request."""
        if self.target.quirks.counts_whole_request:
            return {"generateContentRequest": {"model": f"models/{self.target.model}", **body}}
        counted = ("contents", "systemInstruction", "tools", "generationConfig")
        return {name: body[name] for name in counted if name in body}

    def read_whole(self, body: Json) -> list[Fragment]:
        return self._reader.read_event(body)

    def read_event(self, data: Json) -> list[Fragment]:
        return self._reader.read_event(data)
