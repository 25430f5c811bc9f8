"""Audio: transcriptions, translations and speech."""

from typing import cast

from ...gateway.models.catalog import Model
from ...gateway.pipeline.pipeline import perform, perform_stream
from ...gateway.tasks.audio import formats
from ...gateway.tasks.audio.recording import Recording, read_recording
from ...gateway.tasks.audio.speech import SpeechTask
from ...gateway.tasks.audio.transcription import StreamedTranscriptionTask, TranscriptionTask
from ...gateway.tasks.media import failure_event
from ...gateway.uploads import Upload
from ...generated import operations as op
from ...generated.models import RecordingForm, SpeechRequest, Transcript, TranscriptionForm, TranslationForm
from ..call import Call, Content, Stream, handles
from ._streams import event_stream

_WRITERS = {"text": formats.as_text, "srt": formats.as_srt, "vtt": formats.as_vtt}


@handles(op.create_transcription)
async def create_transcription(call: Call[TranscriptionForm]) -> Transcript | Content | Stream:
    model, recording = await call.model(call.body["model"], "transcription"), await _recording(call)
    if not call.body.get("stream"):
        return await _transcript(call, model, TranscriptionTask("transcribe", call.body, recording))
    task = StreamedTranscriptionTask(call.body, recording)
    pieces = perform_stream(call, model, task)
    return event_stream(pieces, bytes, failure_event)


@handles(op.create_translation)
async def create_translation(call: Call[TranslationForm]) -> Transcript | Content:
    model, recording = await call.model(call.body["model"], "transcription"), await _recording(call)
    return await _transcript(call, model, TranscriptionTask("translate", call.body, recording))


@handles(op.create_speech)
async def create_speech(call: Call[SpeechRequest]) -> Stream:
    model, task = await call.model(call.body["model"], "speech"), SpeechTask(call.body)
    chunks = perform_stream(call, model, task)
    if task.as_events:
        return event_stream(chunks, bytes, failure_event)
    # Plain audio cannot carry an error, so there a fault drops the connection.
    return Stream(lambda: task.media_type, chunks)


async def _recording(call: Call[RecordingForm]) -> Recording:
    return await read_recording(call.share, cast(Upload, call.body["file"]))


async def _transcript(
    call: Call[TranscriptionForm | TranslationForm], model: Model, task: TranscriptionTask
) -> Transcript | Content:
    transcript = await perform(call, model, task)
    call.reply_headers["x-audio-seconds"] = f"{transcript['usage']['seconds']:.3f}"
    if write := _WRITERS.get(call.body.get("response_format", "json")):
        return Content("text/plain; charset=utf-8", write(transcript).encode())
    return transcript
