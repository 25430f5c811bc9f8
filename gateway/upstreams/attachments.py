"""Gives a model the text of a file, where it cannot take the file itself."""

import base64
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Collection
from dataclasses import replace

from ..conversation import Media, Message, Part, Request, Text, ToolResult, media_in
from ..dialects.provider_ids import is_signed
from ..errors import BadRequest, Unsupported
from ..limits.json_text import check_text_size
from .providers.profiles import Profile

PDF = "application/pdf"
_TEXT_SUBTYPES = ("json", "jsonl", "ndjson", "xml", "yaml", "toml", "javascript", "typescript", "sh", "sql")


def is_text(media: Media) -> bool:
    kind, _, subtype = (media.media_type or "").lower().partition("/")
    return kind == "text" or subtype.removeprefix("x-").rpartition("+")[2] in _TEXT_SUBTYPES


def takes_file(media: Media, profile: Profile, supports: Collection[str] | None) -> bool:
    if media.is_video and profile.quirks.video_urls:
        return True
    if "file" not in profile.quirks.media or (supports is not None and "files" not in supports):
        return False
    imitates_openai = profile.protocol in ("chat", "responses")
    if media.file_id and not media.is_video:  # the gateway picks the form, so one that is sure to be read
        is_known = supports is not None or profile.own_models or not imitates_openai
        return media.media_type == PDF and is_known
    if is_text(media):
        return not imitates_openai and (media.media_type or "").startswith("text/")
    return True


def with_files_as_text(request: Request, profile: Profile, supports: Collection[str] | None) -> Request:
    """A file whose text is unknown stays, to be refused by name."""
    inline = (each.data or "" for each in media_in(request) if is_text(each) and not each.file_id)
    check_text_size(sum(map(len, inline)) * 3 // 4, "the text files")

    keeps_wire = request.is_native and profile.protocol == "gemini"  # its codec fills in each `fileData`

    def readable(part: Part) -> Part:
        if isinstance(part, ToolResult):
            return replace(
                part, content=[shown(each) if isinstance(each, Media) else each for each in part.content]
            )
        return shown(part) if isinstance(part, Media) else part

    def shown(media: Media) -> Text | Media:
        if media.file_id and media.data is None and media.text is None:
            if request.is_native and profile.protocol == "responses" and is_signed(media.file_id):
                return media
            raise Unsupported("file_id is not supported here: send the file's data", param="file_id")
        if media.kind != "file" or media.url or takes_file(media, profile, supports):
            return media
        if keeps_wire and media.file_id and media.text is not None:
            return replace(
                media, media_type="text/plain", data=base64.b64encode(media.text.encode()).decode()
            )
        if request.is_native and profile.protocol in ("messages", "gemini"):
            return media  # its codec puts the text in the document's own block
        text = decoded(media) if media.text is None and is_text(media) else media.text
        if text is None:
            return media
        name = f' name="{media.filename}"' if media.filename else ""
        return Text(f"<file{name}>\n{text}\n</file>", media.cache)

    def with_text(message: Message) -> Message:
        parts = list(map(readable, message.parts))
        if parts == message.parts:
            return message
        changed = replace(message, parts=parts)
        changed.wire = message.wire if keeps_wire else None
        return changed

    return replace(request, messages=list(map(with_text, request.messages)))


def decoded(media: Media) -> str:
    try:
        data = base64.b64decode(media.data or "")
        return data.decode("utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig")
    except ValueError:
        raise BadRequest("a text file must be UTF-8 or UTF-16, in base64", param="messages") from None
