"""Expanding a compressed request body, a bounded piece at a time."""

import sys
import zlib
from collections.abc import Iterator
from typing import Any

from ...gateway.errors import BadRequest

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PIECE = 256 * 1024
_WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}
_ZSTD_WINDOW: dict[int, int] = {
    zstd.DecompressionParameter.window_log_max: 23
}  # 8 MiB, the most that RFC 9659 allows


class Expander:
    """Undoes one `Content-Encoding`."""

    def __init__(self, encoding: str) -> None:
        self._name = name = encoding.strip().lower()
        self._decoder: Any = None
        if name == "zstd":
            self._decoder = zstd.ZstdDecompressor(options=_ZSTD_WINDOW)
        elif name in _WINDOW_BITS:
            self._decoder = zlib.decompressobj(_WINDOW_BITS[name])
        elif name != "identity":
            raise BadRequest(f"Content-Encoding {name[:40]!r} is not supported; use gzip, deflate or zstd")

    def expand(self, data: bytes, *, is_last: bool) -> Iterator[bytes]:
        if (decoder := self._decoder) is None:
            yield data
            return
        while not decoder.eof:
            try:
                piece = decoder.decompress(data, PIECE)
            except (zlib.error, zstd.ZstdError) as error:
                raise self._invalid(str(error)) from None
            yield piece
            data = getattr(decoder, "unconsumed_tail", b"")  # zstd keeps its own
            if not data and len(piece) < PIECE:
                break
        if decoder.eof and (data or decoder.unused_data):
            raise self._invalid("more follows its end")
        if is_last and not decoder.eof:
            raise self._invalid("it is cut short")

    def _invalid(self, cause: str) -> BadRequest:
        return BadRequest(f"the body is not valid {self._name}: {cause}", code="invalid_encoding")
