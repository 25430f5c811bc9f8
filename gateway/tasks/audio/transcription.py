"""Transcriptions and translations, charged by the millisecond of the recording or by the token."""

import math
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, TypeVar

from ....generated import models as wire
from ...conversation import Json
from ...dialects.codec import sse
from ...dialects.content import refuse_fields, set_fields
from ...errors import BadRequest, UpstreamFault
from ...models.catalog import Destination
from ...upstreams.reply import Reply
from ..media import CREDIBLE_EXCESS, MediaTask, each_event, split_tokens, text_of
from . import formats
from .recording import MAX_HOURS, Recording

T = TypeVar("T")
Job = Literal["transcribe", "translate"]
Body = wire.TranscriptionForm | wire.TranslationForm

_PATHS = {"transcribe": "/audio/transcriptions", "translate": "/audio/translations"}
_FIELDS = {
    "translate": ("prompt", "temperature"),
    "transcribe": (
        "prompt", "temperature", "language", "languages", "keywords", "include", "timestamp_granularities",
        "chunking_strategy", "known_speaker_names", "known_speaker_references",
    ),
}  # fmt: skip
# Few servers write every format, so text and subtitles are made here from JSON.
_ASKED_AS = {"text": "json", "srt": "verbose_json", "vtt": "verbose_json"}
_ROUNDING_MS = 2000  # servers round up to the second, and decoders pad
_LEAST_BYTES_PER_SECOND = 10  # of compressed silence
# Tokens for a second of sound. OpenAI's models take about 10, and Google's 32.
_LEAST_AUDIO_TOKENS, _MOST_AUDIO_TOKENS = 10, 32
_MOST_OUTPUT_TOKENS = 20  # likewise: fast speech, with speakers and times
_MARGIN = 256  # tokens
_SPEAKER_SAMPLE_SECONDS = 10  # the most that OpenAI takes


class _BaseTranscriptionTask(MediaTask[T]):
    """The request, and the measuring of its usage, for whole and streamed transcripts alike."""

    def __init__(self, job: Job, body: Body, recording: Recording) -> None:
        wanted = body.get("response_format", "json")
        if wanted != "verbose_json":
            refuse_fields(body, {"timestamp_granularities": "it needs response_format verbose_json"})
        self._job, self._recording, self._format = job, recording, _ASKED_AS.get(wanted, wanted)
        fields = set_fields(body, *_FIELDS[job])
        super().__init__(body, fields | {"file": recording.upload, "response_format": self._format})

    @property
    def _prompt(self) -> str:
        return " ".join(filter(None, (self.fields.get("prompt"), *self.fields.get("keywords", ()))))

    @property
    def seconds(self) -> float:
        return self._milliseconds / 1000

    def reset(self) -> None:
        super().reset()
        self._milliseconds, self._texts = self._recording.milliseconds, list[str]()

    def units(self) -> dict[str, int]:
        return {"per_audio_minute": self._milliseconds}

    def most_tokens(self) -> dict[str, int]:
        return self._tokens_for(self.seconds)

    def credible_tokens(self) -> dict[str, int]:
        """By the file's size, since its header may understate its length."""
        return {
            name: tokens * CREDIBLE_EXCESS for name, tokens in self._tokens_for(self._most_seconds).items()
        }

    def count_tokens(self, count_text: Callable[[str], int]) -> dict[str, int]:
        return {
            "input": count_text(self._prompt),
            "audio_input": max(1, int(self.seconds * _LEAST_AUDIO_TOKENS)),
            "output": count_text("".join(self._texts)),
        }

    def read_tokens(self, report: Json, counted: dict[str, int]) -> dict[str, Any]:
        details = report.get("input_token_details")
        text, audio = split_tokens(report.get("input_tokens"), details, "audio", counted["input"])
        return {"input": text, "audio_input": audio, "output": report.get("output_tokens")}

    @property
    def _most_seconds(self) -> float:
        by_size = self._recording.upload.size / _LEAST_BYTES_PER_SECOND
        return min(max(by_size, self._recording.milliseconds / 1000), MAX_HOURS * 3600)

    def _tokens_for(self, seconds: float) -> dict[str, int]:
        samples = _SPEAKER_SAMPLE_SECONDS * len(self.fields.get("known_speaker_references", ()))
        return {
            "input": len(self._prompt.encode()) + _MARGIN,
            "audio_input": math.ceil((seconds + samples + 1) * _MOST_AUDIO_TOKENS),
            "output": math.ceil(seconds * _MOST_OUTPUT_TOKENS) + _MARGIN,
        }

    def _send(self) -> AbstractAsyncContextManager[Reply]:
        return self.call(_PATHS[self._job], self.fields)

    def _note_length(self, answer: Json) -> None:
        """It is the file's own, unless the model shows its header to be wrong."""
        stated, report = self._recording.milliseconds, answer.get("usage")
        billed = self._credible_length(report.get("seconds") if isinstance(report, dict) else None)
        # A `duration` may leave silence out, so it never lowers the charge.
        heard = billed or max(self._credible_length(answer.get("duration")), stated)
        if abs(heard - stated) > _ROUNDING_MS:
            self._milliseconds, self.usage_source = heard, "reported"

    def _credible_length(self, seconds: Any) -> int:
        """In milliseconds; 0 if the file could not hold it. Some servers write their numbers as strings."""
        try:
            return round(float(seconds) * 1000) if 0 < float(seconds) <= self._most_seconds else 0
        except (TypeError, ValueError):
            return 0

    async def _finish(self, answer: Json) -> wire.AudioTokenUsage | None:
        """Fixes the usage. Gives it as the caller sees it, if that is in tokens."""
        self._note_length(answer)
        if isinstance(answer.get("text"), str):
            self._texts = [answer["text"]]
        used = await self.finish(answer.get("usage"))
        if not self.bills_tokens:
            return None
        prompt = used["input"] + used["audio_input"]
        return {
            "type": "tokens",
            "input_tokens": prompt,
            "input_token_details": {"audio_tokens": used["audio_input"], "text_tokens": used["input"]},
            "output_tokens": used["output"],
            "total_tokens": prompt + used["output"],
            "seconds": self.seconds,
        }


class TranscriptionTask(_BaseTranscriptionTask[wire.Transcript]):
    """A transcript or a translation, answered whole."""

    async def run(self, destination: Destination) -> AsyncGenerator[wire.Transcript]:
        async with self._send() as reply:
            transcript = await self._transcript(await self.whole_answer(reply))
        yield transcript

    async def _transcript(self, answer: Json) -> wire.Transcript:
        tokens = await self._finish(answer)
        seconds, segments = self.seconds, answer.get("segments")
        transcript: wire.Transcript = {
            "text": text_of(answer["text"]),
            "usage": tokens or {"type": "duration", "seconds": seconds},
        }
        formats.add_details(transcript, answer)
        if self._format != "json":
            transcript["task"], transcript["duration"] = self._job, seconds
        if self._format == "diarized_json":
            transcript["segments"] = [formats.speaker_segment(each) for each in answer["segments"]]
        elif self._format == "verbose_json":
            transcript["language"] = text_of(answer.get("language") or self.fields.get("language", ""))
            if segments is not None:
                transcript["segments"] = [formats.timed_segment(*each) for each in enumerate(segments)]
            if answer.get("words") is not None:
                transcript["words"] = [formats.word(each) for each in answer["words"]]
        return transcript


class StreamedTranscriptionTask(_BaseTranscriptionTask[bytes]):
    """A transcript as server-sent events. The last waits in `closing` for the charge."""

    def __init__(self, body: wire.TranscriptionForm, recording: Recording) -> None:
        super().__init__("transcribe", body, recording)
        if self._format == "verbose_json":
            raise BadRequest("stream: it needs response_format json, text or diarized_json", param="stream")
        self.fields["stream"] = True

    async def run(self, destination: Destination) -> AsyncGenerator[bytes]:
        ending = None
        async with self._send() as reply:
            async for event in self._events(reply):
                match event.get("type"):
                    case "transcript.text.delta":
                        self.has_worked, delta = True, _delta(event)
                        self._texts.append(delta["delta"])
                        yield sse(delta)
                    case "transcript.text.segment":
                        self.has_worked = True
                        yield sse(formats.speaker_segment(event))
                    case "transcript.text.done":
                        self.has_worked = True
                        ending = await self._done(event)
                    case _:
                        continue
                reply.progressed()
        if ending is None:
            raise UpstreamFault("the model's stream ended before its transcript did")
        self.closing = sse(ending)
        yield b""

    async def _events(self, reply: Reply) -> AsyncGenerator[Json]:
        """OpenAI's events, also from a server that answers whole, or in chat chunks as vLLM does."""
        if not reply.is_event_stream(asked=True):
            answer = await self.whole_answer(reply)
            await self._finish(answer)
            yield {"type": "transcript.text.delta", "delta": answer["text"]}
            for segment in answer["segments"] if self._format == "diarized_json" else ():
                yield segment | {"type": "transcript.text.segment"}
            yield answer | {"type": "transcript.text.done"}
            return
        pieces, finished = [], False
        async for event in each_event(reply):
            yield event
            for choice in event.get("choices") or ():
                finished = bool(choice.get("finish_reason"))  # each window of a long recording has its own
                if piece := choice["delta"].get("content"):
                    pieces.append(piece)
                    yield {"type": "transcript.text.delta", "delta": piece}
        if finished:
            yield {"type": "transcript.text.done", "text": "".join(pieces)}

    async def _done(self, event: Json) -> wire.TranscriptDone:
        tokens = await self._finish(event)
        done: wire.TranscriptDone = {
            "type": "transcript.text.done",
            "text": text_of(event["text"]),
            "duration": self.seconds,
        }
        if tokens:
            done["usage"] = tokens
        formats.add_details(done, event)
        return done


def _delta(event: Json) -> wire.TranscriptDelta:
    delta: wire.TranscriptDelta = {"type": "transcript.text.delta", "delta": text_of(event["delta"])}
    if event.get("segment_id"):
        delta["segment_id"] = str(event["segment_id"])
    if event.get("logprobs"):
        delta["logprobs"] = formats.logprobs(event)
    return delta
