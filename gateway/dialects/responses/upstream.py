"""OpenAI's Responses API, as an upstream."""

from ...conversation import (
    Fragment,
    Json,
    Request,
)
from ..codec import Target, UpstreamCodec
from ..content import set_fields
from .upstream_answer import AnswerReader
from .upstream_request import write_request

_COUNTED = (
    "model",
    "instructions",
    "input",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "reasoning",
    "text",
)


class ResponsesUpstream(UpstreamCodec):
    """Writes a request for an upstream's `/v1/responses`, and reads its answer."""

    path = "/responses"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._reader = AnswerReader(target.issuer)

    def write(self, request: Request) -> Json:
        return write_request(request, self.target)

    def write_count(self, body: Json) -> Json:
        """Makes the body for `/responses/input_tokens` from a written one."""
        return set_fields(body, *_COUNTED)

    def read_whole(self, body: Json) -> list[Fragment]:
        return self._reader.read_whole(body)

    def read_event(self, data: Json) -> list[Fragment]:
        return self._reader.read_event(data)
