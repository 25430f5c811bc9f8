"""Speaks to an upstream in the chat protocol, as OpenAI and the engines that imitate it read it."""

from ...conversation import Fragment, Json, Request
from ..codec import Target, UpstreamCodec
from .upstream_answer import AnswerReader
from .upstream_quirks import fit_to_engine, with_schema_in_prompt
from .upstream_request import cache_control, write_format, write_messages, write_thinking, write_tools


class ChatUpstream(UpstreamCodec):
    """Writes a request for an upstream's `/v1/chat/completions`, and reads its answer."""

    path = "/chat/completions"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._reader = AnswerReader(target.issuer, seals_details=target.quirks.thinking_switch == "reasoning")

    def write(self, request: Request) -> Json:
        quirks = self.target.quirks
        if request.output_format and request.output_format.schema is not None and not quirks.json_schema:
            request = with_schema_in_prompt(request, request.output_format.schema)
        body: Json = {"model": self.target.model, "messages": write_messages(request.messages, quirks)}
        body |= request.sampling
        fit_to_engine(body, request, quirks)
        body |= cache_control(request.cache, quirks)
        if request.max_tokens is not None:
            body[quirks.output_limit_field] = request.max_tokens
        if request.n > 1:
            body["n"] = request.n
        if request.stop:
            body["stop"] = request.stop
        if request.logprobs is not None:
            body["logprobs"] = True
        if request.logprobs:
            body["top_logprobs"] = request.logprobs
        if request.tools:
            body |= write_tools(request, quirks)
        if request.output_format:
            body["response_format"] = write_format(request.output_format)
        if request.pictures is not None:
            body["modalities"] = ["image", "text"]
            body |= {"image_config": request.pictures} if request.pictures else {}
        if request.thinking:
            body |= write_thinking(request, request.thinking, quirks)
        if request.stream:
            running = {"continuous_usage_stats": True} if quirks.running_usage == "usage" else {}
            body["stream"] = True
            if quirks.stream_options:
                body["stream_options"] = {"include_usage": True, **running}
            if quirks.running_usage == "timings" and request.n == 1:  # they are those of one choice
                body["timings_per_token"] = True
        return body

    def read_whole(self, body: Json) -> list[Fragment]:
        return self._reader.read(body, whole=True)

    def read_event(self, data: Json) -> list[Fragment]:
        return self._reader.read(data, whole=False)

    def read_done(self, request: Request) -> list[Fragment]:
        return self._reader.read_done(request)
