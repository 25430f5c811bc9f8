"""What a stored file holds, by its first bytes, since a name or a declared type may be wrong."""

import re

from ..upstreams.attachments import PDF

START = 12  # bytes that tell
_SIGNATURES = {
    rb"%PDF-": PDF,
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"\0...ftyphei[cx]": "image/heic",
    rb"\0...ftypmif1": "image/heif",
    rb"\0...ftypavif": "image/avif",
    rb"RIFF....WAVE": "audio/wav",
    rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]": "audio/mpeg",
    rb"\xff[\xf0\xf1\xf8\xf9]": "audio/aac",
    rb"fLaC[\0\x80]": "audio/flac",
    rb"FORM....AIF[FC]": "audio/aiff",
    rb"OggS\0": "audio/ogg",
    rb"\0...ftypM4[AB]": "audio/mp4",
    rb"\0...(ftypqt|moov|mdat|wide)": "video/quicktime",
    rb"\0...ftyp3g": "video/3gpp",
    rb"\0...ftyp": "video/mp4",
    rb"\x1a\x45\xdf\xa3": "video/webm",
    rb"RIFF....AVI ": "video/avi",
    rb"\0\0\x01[\xb3\xba]": "video/mpeg",
    rb"FLV\x01": "video/x-flv",
    rb"\x30\x26\xb2\x75": "video/wmv",
}
_MAY_BE_SOUND = ("video/mp4", "video/webm", "video/3gpp")


def media_type(start: bytes, declared: str) -> str | None:
    """None for a document other than a PDF. Only `declared` says whether some containers hold just sound."""
    found = next((name for pattern, name in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None)
    return (
        found.replace("video", "audio") if found in _MAY_BE_SOUND and declared.startswith("audio/") else found
    )
