"""A recording's format and length, read before anything is held."""

import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import BadRequest
from ...limits.limiter import Share
from ...uploads import Upload

# By FFmpeg's name for each container.
_FORMATS = {
    "mp3": ("mp3", "audio/mpeg"),
    "wav": ("wav", "audio/wav"),
    "flac": ("flac", "audio/flac"),
    "ogg": ("ogg", "audio/ogg"),
    "mov": ("m4a", "audio/mp4"),
    "matroska": ("webm", "audio/webm"),
    "aac": ("aac", "audio/aac"),
    "mpeg": ("mpeg", "video/mpeg"),
    "mpegts": ("mpeg", "video/mpeg"),
}
MAX_HOURS = 100
TIMEOUT = 10  # seconds to measure a file
SECONDS_PER_MB = 4  # on top of those; a megabyte of Opus can hold 20 minutes

_PROGRAM = str(Path(__file__).with_name("length.py"))
_COMMAND = (sys.executable, "-P", _PROGRAM, str(MAX_HOURS * 3600), *_FORMATS)


@dataclass(frozen=True, slots=True)
class Recording:
    """An uploaded file that is known to be audio, and its length."""

    upload: Upload  # named for its real format, by which providers judge it
    milliseconds: int


async def read_recording(share: Share, upload: Upload) -> Recording:
    if not upload.size:
        raise _refusal("the file is empty")
    container, length = await share.run(_measure, upload)
    if container not in _FORMATS:
        names = ", ".join(dict(_FORMATS.values()))
        raise _refusal(f"the file is broken, or is not audio in one of these formats: {names}")
    if length < 1:
        raise _refusal("the file holds no sound, or is broken")
    if length > MAX_HOURS * 3_600_000:
        raise _refusal(f"the recording is longer than {MAX_HOURS} hours")
    extension, media_type = _FORMATS[container]
    return Recording(replace(upload, name=f"audio.{extension}", media_type=media_type), length)


def _measure(upload: Upload) -> tuple[str, int]:
    descriptor = upload.file.fileno()  # moves a small file to disk
    upload.file.flush()
    timeout = TIMEOUT + SECONDS_PER_MB * upload.size / 1e6
    try:
        child = subprocess.run(_COMMAND, stdin=descriptor, stdout=subprocess.PIPE, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise _refusal("the file is broken: its length could not be read in time") from None
    if child.returncode < 0:
        raise _refusal("the file is broken: its length cannot be read")
    child.check_returncode()
    container, length = child.stdout.split("\t")
    return container, int(length)


def _refusal(problem: str) -> BadRequest:
    return BadRequest(f"file: {problem}", code="invalid_audio", param="file")
