"""Tokenizers: loaded on first use, once a process, and never on the event loop."""

import asyncio
import hashlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .template import ChatTemplate

log = logging.getLogger(__name__)
TextCounter = Callable[[str], int]

PIECE = 16_384  # characters tokenised at a time
OVERLAP = 256
KNOWN_PIECES = 50_000  # 6 MB, for 800 MB of prompts
TIMEOUT = 10  # seconds that requests wait for a download
FILES = ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """A loaded tokenizer, with its model's chat template if it has one."""

    count_piece: TextCounter
    template: "ChatTemplate | None" = None
    decode: Callable[[Sequence[int]], bytes] | None = None
    _known: dict[bytes, int] = field(default_factory=dict)  # pieces' counts, by a digest of team and text

    def count(self, text: str) -> int:
        return _count_in_pieces(self.count_piece, text)

    def count_prompt(self, team_id: int | None, text: str) -> int:
        """An agent sends its history again on each turn, so only what is new to its team is tokenised."""

        def recall(piece: str) -> int:
            if len(piece) < PIECE:
                return self.count_piece(piece)
            digest = hashlib.sha256(f"{team_id} {piece}".encode(errors="replace")).digest()
            if (tokens := self._known.get(digest)) is None:
                if len(self._known) >= KNOWN_PIECES:
                    self._known.clear()
                tokens = self._known[digest] = self.count_piece(piece)
            return tokens

        return _count_in_pieces(recall, text)


class BackgroundLoad:
    """A load that may fail or hang. Callers go on without it, and it is used if it ever arrives."""

    def __init__(self, load: Callable[[], Vocabulary], name: str, fallback: str) -> None:
        self._name, self._fallback = name, fallback
        self._warned = False
        self._deadline = time.monotonic() + TIMEOUT
        self._loaded: Future[Vocabulary] = Future()
        self._loaded.set_running_or_notify_cancel()
        # A daemon, as tiktoken downloads with no timeout and would keep the process from ending.
        threading.Thread(target=self._run, args=[load], daemon=True).start()

    def _run(self, load: Callable[[], Vocabulary]) -> None:
        try:
            self._loaded.set_result(load())
        except Exception as error:
            self._loaded.set_exception(error)

    @property
    def has_failed(self) -> bool:
        return self._loaded.done() and self._loaded.exception() is not None

    async def result(self) -> Vocabulary | None:
        remaining = self._deadline - time.monotonic()
        if not self._loaded.done() and remaining > 0:
            with suppress(Exception):
                await asyncio.wait_for(asyncio.wrap_future(self._loaded), remaining)
        error = self._loaded.exception() if self._loaded.done() else TimeoutError("still trying")
        if error is None:
            return self._loaded.result()
        if not self._warned:
            self._warned = True
            log.warning("Cannot load %s (%s); %s.", self._name, _one_line(error), self._fallback)
        return None


@cache
def general_vocabulary() -> BackgroundLoad:
    load = partial(_load_tiktoken, "o200k_base")
    return BackgroundLoad(load, "tiktoken's encoding", "estimating tokens from bytes")


@cache
def embedding_vocabulary() -> BackgroundLoad:
    """That of OpenAI's embedding models."""
    return BackgroundLoad(partial(_load_tiktoken, "cl100k_base"), "cl100k_base", "refusing token ids")


@cache
def model_vocabulary(source: str) -> BackgroundLoad:
    return BackgroundLoad(partial(_load_model, source), f"the tokenizer {source!r}", "estimating tokens")


def _load_tiktoken(name: str) -> Vocabulary:
    import tiktoken

    encoding = tiktoken.get_encoding(name)
    return Vocabulary(lambda text: len(encoding.encode_ordinary(text)), decode=encoding.decode_bytes)


def _load_model(source: str) -> Vocabulary:
    from huggingface_hub import snapshot_download
    from tokenizers import Tokenizer

    from .template import ChatTemplate

    folder = Path(source).expanduser()
    if not folder.is_dir():
        folder = Path(snapshot_download(source, allow_patterns=FILES))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()

    def count(text: str) -> int:
        # Unlike `encode`, the batch form lets go of the GIL.
        return len(tokenizer.encode_batch_fast([text], add_special_tokens=False)[0])

    try:
        template = ChatTemplate(folder)
    except Exception as error:
        log.warning("%r has no usable chat template (%s); estimating prompts.", source, _one_line(error))
        template = None
    return Vocabulary(count, template)


def _count_in_pieces(count: TextCounter, text: str) -> int:
    """Keeps time linear and memory flat, whatever the text.

    Each piece is counted as what it adds to the text just before it, so a cut inside a word costs nothing.
    """

    def added_from(cut: int) -> int:
        if not cut:
            return count(text[:PIECE])
        return count(text[cut - OVERLAP : cut + PIECE]) - count(text[cut - OVERLAP : cut])

    return sum(map(added_from, range(0, len(text) or 1, PIECE)))


def _one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}".removesuffix(": ")
