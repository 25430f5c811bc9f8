"""Speech, passed on as it is made, and charged by the character or the token."""

import base64
import math
import re
from collections.abc import AsyncGenerator, Callable
from typing import Any

from ....generated import models as wire
from ...conversation import Json
from ...dialects.codec import sse
from ...dialects.content import set_fields
from ...errors import BadRequest, UpstreamFault
from ...models.catalog import Destination
from ...upstreams.reply import Reply
from ..media import MediaTask, each_event, text_of

_MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/opus",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
# How each format begins. The last two are frame headers, which raw samples can look like.
_SIGNATURES = {
    rb"RIFF": "audio/wav",
    rb"fLaC": "audio/flac",
    rb"OggS": "audio/ogg",
    rb"ID3": "audio/mpeg",
    rb"\x1a\x45\xdf\xa3": "audio/webm",
    rb"\x00\x00\x00.ftyp": "audio/mp4",
    rb"\xff[\xf1\xf9]": "audio/aac",
    rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]": "audio/mpeg",
}
_SIGNATURE_BYTES = 4
# At OpenAI's published cost a minute, speech is about 21 tokens a second, or 1.4 for a character of English.
MOST_TOKENS_PER_BYTE = 4
MARGIN = 256  # tokens, for a prompt's template and for pauses


class SpeechTask(MediaTask[bytes]):
    """Few servers send events, so the upstream is asked for plain audio unless its tokens are needed."""

    def __init__(self, body: wire.SpeechRequest) -> None:
        if body["input"].isspace():
            raise BadRequest("input: there is nothing to say", param="input")
        kind = body.get("response_format", "mp3")
        fields = set_fields(body, "input", "voice", "instructions", "speed")
        super().__init__(body, fields | {"response_format": kind})
        self._speed = body.get("speed", 1)
        self.as_events = body.get("stream_format") == "sse"
        self.media_type = "text/event-stream" if self.as_events else _MEDIA_TYPES[kind]

    @property
    def _text(self) -> str:
        return str(self.fields["input"])

    @property
    def _prompt(self) -> str:
        return f"{self.fields.get('instructions', '')}{self._text}"

    def units(self) -> dict[str, int]:
        return {"per_million_characters": len(self._text)}

    def most_tokens(self) -> dict[str, int]:
        audio = math.ceil(len(self._text.encode()) * MOST_TOKENS_PER_BYTE / min(self._speed, 1))
        return {"input": len(self._prompt.encode()) + MARGIN, "audio_output": audio + MARGIN}

    def count_tokens(self, count_text: Callable[[str], int]) -> dict[str, int]:
        audio = math.ceil(sum(map(str.isalnum, self._text)) / max(self._speed, 1))
        return {"input": count_text(self._prompt), "audio_output": max(audio, 1)}

    def read_tokens(self, report: Json, counted: dict[str, int]) -> dict[str, Any]:
        return {"input": report.get("input_tokens"), "audio_output": report.get("output_tokens")}

    @property
    def usage_is_known(self) -> bool:
        return not self.bills_tokens or super().usage_is_known

    async def run(self, destination: Destination) -> AsyncGenerator[bytes]:
        fields = self.fields | ({"stream_format": "sse"} if self.bills_tokens else {})
        async with self.call("/audio/speech", fields) as reply:
            is_events = self.bills_tokens and reply.is_event_stream(asked=False)
            is_first = True
            async for chunk in self._from_events(reply) if is_events else self._plain(reply):
                if is_first and not self.as_events:
                    self.media_type = _media_type(chunk, self.fields["response_format"])
                self.has_worked, is_first = True, False
                yield _event(chunk) if self.as_events else chunk
                reply.progressed()
        if self.as_events:
            self.closing = sse(_done((await self.measure())[0]))

    async def _plain(self, reply: Reply) -> AsyncGenerator[bytes]:
        if "json" in reply.content_type:
            await self.whole_answer(reply)  # raises, if it is an error with a reason
        if "json" in reply.content_type or reply.content_type.startswith("text/"):
            raise UpstreamFault("the model's server sent text in place of audio")
        start = b""
        while len(start) < _SIGNATURE_BYTES and (chunk := await reply.next_chunk()):
            start += chunk
        if start:
            yield start
        while chunk := await reply.next_chunk():
            yield chunk
        await self.finish(None)

    async def _from_events(self, reply: Reply) -> AsyncGenerator[bytes]:
        is_done = False
        async for event in each_event(reply):
            if event.get("type") == "speech.audio.done":
                is_done = self.has_worked = True
                await self.finish(event.get("usage"))
            elif event.get("type") == "speech.audio.delta" and event["audio"]:
                yield base64.b64decode(text_of(event["audio"]), validate=True)
        if not is_done:
            raise UpstreamFault("the model's stream ended before its speech did")


def _media_type(start: bytes, asked: str) -> str:
    """Some servers ignore `response_format`."""
    found = next((kind for signature, kind in _SIGNATURES.items() if re.match(signature, start)), None)
    if (asked == "pcm" and start[0] == 0xFF) or (asked == "opus" and found == "audio/ogg"):
        found = None
    return found or _MEDIA_TYPES[asked]


def _done(used: dict[str, int]) -> wire.SpeechDone:
    usage: wire.SpeechUsage = {"characters": used["per_million_characters"]}
    if "input" in used:
        usage["input_tokens"], usage["output_tokens"] = used["input"], used["audio_output"]
        usage["total_tokens"] = used["input"] + used["audio_output"]
    return {"type": "speech.audio.done", "usage": usage}


def _event(audio: bytes) -> bytes:
    delta: wire.SpeechDelta = {"type": "speech.audio.delta", "audio": base64.b64encode(audio).decode()}
    return sse(delta)
