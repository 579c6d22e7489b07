"""Collects a response within a size limit that also holds after decompression."""

import time
import zlib
from collections.abc import Iterable

from apibelt.net.media_types import kind_of
from apibelt.net.models import Failure, Response

MAX_RESPONSE_BYTES = 100_000_000

_STEP = 1 << 20
_GZIP_OR_ZLIB, _RAW_DEFLATE = zlib.MAX_WBITS | 32, -zlib.MAX_WBITS


class TooLarge(Failure):
    def __init__(self) -> None:
        limit = MAX_RESPONSE_BYTES // 10**6
        super().__init__(f"the response is larger than the limit of {limit} MB", transient=False)


class Receiver:
    """A transport calls `start` once, then `feed` with the body as it came over the wire."""

    __slots__ = ("_chunks", "deadline", "response", "size")

    def __init__(self, url: str, deadline: float) -> None:
        self.response = Response(url=url)
        self.deadline = deadline
        self._chunks: list[bytes] = []
        self.size = 0

    def start(self, status: int, raw_headers: Iterable[tuple[bytes, bytes]]) -> None:
        self.response.status = status
        headers = self.response.headers
        for raw_name, raw_value in raw_headers:
            name, value = raw_name.decode("latin-1").lower(), raw_value.decode(errors="replace")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value

    def feed(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size > MAX_RESPONSE_BYTES:
            raise TooLarge
        self._chunks.append(chunk)
        if time.monotonic() > self.deadline:  # a worker thread cannot be cancelled from outside
            raise TimeoutError

    @property
    def is_stream(self) -> bool:
        """Whether the start of the body is of use without its end."""
        return kind_of(self.response.headers.get("content-type", "")) in ("lines", "events")

    @property
    def is_compressed(self) -> bool:
        return self.size > 0 and self.response.headers.get("content-encoding", "").lower() in (
            ("gzip", "x-gzip", "deflate", "br", "zstd")
        )

    def finish(self, *, is_complete: bool) -> Response:
        response = self.response
        response.is_complete, response.body = is_complete, b"".join(self._chunks)
        self._chunks.clear()
        if self.is_compressed:
            coding = response.headers.pop("content-encoding")
            try:
                response.body = _unpack(response.body, is_complete)
            except zlib.error:
                raise Failure(
                    f"the response could not be unpacked as {coding}", transient=False
                ) from None
        return response


def _unpack(packed: bytes, is_complete: bool) -> bytes:
    """Measures before it keeps anything large, so that a bomb is never held in memory."""
    size, kept = 0, []
    for piece in _pieces(packed, is_complete):
        size += len(piece)
        if size > MAX_RESPONSE_BYTES:
            raise TooLarge
        if size <= 8 * _STEP:
            kept.append(piece)
    return b"".join(kept if size <= 8 * _STEP else _pieces(packed, is_complete))


def _pieces(packed: bytes, is_complete: bool) -> Iterable[bytes]:
    has_header = packed[:2] == b"\x1f\x8b" or int.from_bytes(packed[:2]) % 31 == 0
    unpacker = zlib.decompressobj(_GZIP_OR_ZLIB if has_header else _RAW_DEFLATE)
    for start in range(0, len(packed), 1 << 16):
        rest = packed[start : start + (1 << 16)]
        while rest:
            if unpacker.eof:  # gzip may come in several members
                unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
            yield unpacker.decompress(rest, _STEP)
            rest = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
    yield unpacker.flush()
    if is_complete and not unpacker.eof:
        raise zlib.error
