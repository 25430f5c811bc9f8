"""Turns OpenAI's token ids back into text. LangChain sends them to every embedding model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..context.vocabulary import embedding_vocabulary
from ..dialects.embedding import Input
from ..errors import BadRequest, TooLarge, Unsupported
from ..limits.limiter import Share

MAX_TEXT_BYTES = 64 * 2**20  # as for a body, since a short id can stand for a long text
SLICE = 4096  # ids decoded at a time
SEND_TEXT = "send text (in LangChain, set check_embedding_ctx_length=False)"


async def as_text(share: Share, inputs: Sequence[Input]) -> list[Input]:
    load = embedding_vocabulary()
    vocabulary = await load.result()
    if vocabulary is None or vocabulary.decode is None:
        if load.has_failed:
            embedding_vocabulary.cache_clear()  # the next request tries the download again
        message = f"input: the gateway cannot load cl100k_base to read these token ids; {SEND_TEXT}"
        raise Unsupported(message, param="input")
    decode = vocabulary.decode
    return await share.run(lambda: _decoded(inputs, decode))


def _decoded(inputs: Sequence[Input], decode: Callable[[Sequence[int]], bytes]) -> list[Input]:
    decoded, room = [], MAX_TEXT_BYTES
    for each in inputs:
        text = bytearray()
        for start in range(0, len(each.tokens), SLICE):
            try:
                text += decode(each.tokens[start : start + SLICE])
            except (KeyError, OverflowError):
                message = f"{each.name} has token ids that cl100k_base lacks; {SEND_TEXT}"
                raise BadRequest(message, param=each.name) from None
            if len(text) > room:
                raise TooLarge(f"the token ids stand for more than {MAX_TEXT_BYTES} bytes of text")
        room -= len(text)
        # A client that cuts a long text into lists of ids may cut through a character.
        decoded.append(replace(each, text=text.decode(errors="replace"), tokens=()))
    return decoded
