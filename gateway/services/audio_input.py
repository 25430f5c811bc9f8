"""A recording's format and length, read before anything is held."""

import re
from dataclasses import dataclass, replace
from xml.etree.ElementTree import ParseError

from ..errors import BadRequest
from ..uploads import Upload

# By MediaInfo's name for each container.
_FORMATS = {
    "MPEG Audio": ("mp3", "audio/mpeg"),
    "Wave": ("wav", "audio/wav"),
    "FLAC": ("flac", "audio/flac"),
    "Ogg": ("ogg", "audio/ogg"),
    "MPEG-4": ("m4a", "audio/mp4"),
    "WebM": ("webm", "audio/webm"),
    "Matroska": ("webm", "audio/webm"),
    "ADTS": ("aac", "audio/aac"),
}
MAX_HOURS = 100

_WEBM_TAIL = 8 * 2**20  # longer than a cluster
# The head of a cluster: its id and size, perhaps a checksum, and its timestamp's id.
_CLUSTER = re.compile(rb"\x1f\x43\xb6\x75.{1,8}?(?:\xbf\x84.{4})?(?=\xe7[\x81-\x88])", re.DOTALL)
_TIMESTAMP, _BLOCK_GROUP, _BLOCKS = 0xE7, 0xA0, (0xA1, 0xA3)
_MAX_BLOCKS = 2**16


@dataclass(frozen=True, slots=True)
class Recording:
    upload: Upload  # named for its real format, by which providers judge it
    milliseconds: int


def read_recording(upload: Upload) -> Recording:
    """This blocks, for it reads the whole file."""
    from pymediainfo import MediaInfo

    if not upload.size:
        raise _refusal("the file is empty")
    try:
        facts = MediaInfo.parse(upload.file, parse_speed=1)
        track, (extension, media_type) = facts.audio_tracks[0], _FORMATS[facts.general_tracks[0].format]
        length = float(track.duration or 0)
        if extension == "wav" and track.bit_rate:
            # One that was written to a pipe states the greatest length there is.
            length = min(length, upload.size * 8000 / float(track.bit_rate))
    except (LookupError, ValueError, ParseError):
        names = ", ".join(dict(_FORMATS.values()))
        raise _refusal(f"the file is broken, or is not audio in one of these formats: {names}") from None
    if extension == "webm" and not length:
        length = _last_webm_block(upload)
    if not length >= 1:
        raise _refusal("the file holds no sound, or its length cannot be read")
    if length > MAX_HOURS * 3_600_000:
        raise _refusal(f"the file says that it is longer than {MAX_HOURS} hours")
    return Recording(replace(upload, name=f"audio.{extension}", media_type=media_type), round(length))


def _last_webm_block(upload: Upload) -> int:
    """When the last block starts. A browser's recording states no length, and MediaInfo finds none."""
    upload.file.seek(max(0, upload.size - _WEBM_TAIL))
    tail = upload.file.read()
    at = max((match.end() for match in _CLUSTER.finditer(tail)), default=len(tail))
    start = offset = 0
    for _ in range(_MAX_BLOCKS):
        if at + 2 > len(tail) or tail[at] < 0x80:  # an id of several bytes is past the cluster
            break
        element, width = tail[at], 9 - tail[at + 1].bit_length()
        size = int.from_bytes(tail[at + 1 : at + 1 + width]) & (2 ** (7 * width) - 1)
        at += 1 + width
        if element == _TIMESTAMP:
            start = int.from_bytes(tail[at : at + min(size, 8)])
        elif element in _BLOCKS:
            offset = max(offset, int.from_bytes(tail[at + 1 : at + 3], signed=True))
        at += 0 if element == _BLOCK_GROUP else size
    return start + offset


def _refusal(problem: str) -> BadRequest:
    return BadRequest(f"file: {problem}", code="invalid_audio", param="file")
