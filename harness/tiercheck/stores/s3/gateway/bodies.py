"""Request bodies, plain or aws-chunked, on their way from a client to the store."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from tiercheck.stores.proxy import chunked
from tiercheck.stores.s3.gateway.documents import Refusal

PIECE_BYTES = 256 * 1024
_UNSIGNED = "UNSIGNED-PAYLOAD"
# In base64. The length of a body is announced before its trailer has arrived.
_CHECKSUM_LENGTHS = {
    "x-amz-checksum-crc32": 8,
    "x-amz-checksum-crc32c": 8,
    "x-amz-checksum-crc64nvme": 12,
    "x-amz-checksum-sha1": 28,
    "x-amz-checksum-sha256": 44,
}


class ClientLeft(Exception):
    """No OSError, which the HTTP library would take for the store's."""


@dataclass(frozen=True)
class Upload:
    """A body as the store gets it."""

    pieces: Iterator[bytes]
    size_bytes: int
    payload_hash: str = _UNSIGNED
    headers: Mapping[str, str] = field(default_factory=dict)


class Incoming:
    """The bytes that one request announced."""

    def __init__(self, stream: chunked.Stream, size_bytes: int) -> None:
        self._stream = stream
        self.left_bytes = size_bytes

    def read(self, size_bytes: int) -> bytes:
        """Return exactly that many bytes."""
        if size_bytes > self.left_bytes:
            raise _malformed()
        try:
            data = self._stream.read(size_bytes)
        except OSError:
            raise ClientLeft from None
        if len(data) < size_bytes:
            raise ClientLeft
        self.left_bytes -= size_bytes
        return data

    def line(self) -> bytes:
        """Return the next line without its ending."""
        limit = min(self.left_bytes, chunked.MAX_LINE_BYTES)
        try:
            data = self._stream.readline(limit)
        except OSError:
            raise ClientLeft from None
        self.left_bytes -= len(data)
        if not data.endswith(b"\n"):
            raise ClientLeft if len(data) < limit else _malformed()
        return data.strip()

    def pieces(self, size_bytes: int) -> Iterator[bytes]:
        """Yield that many bytes, in pieces of a bounded size."""
        for start in range(0, size_bytes, PIECE_BYTES):
            yield self.read(min(PIECE_BYTES, size_bytes - start))

    def drain(self) -> None:
        """Discard the rest, so that the connection can take another request."""
        for _ in self.pieces(self.left_bytes):
            pass


def content(incoming: Incoming, headers: Mapping[str, str]) -> Upload:
    """Without any framing, and so without a trailing checksum."""
    claimed = headers.get("x-amz-content-sha256", "")
    if claimed.startswith("STREAMING-"):
        body = _Chunked(incoming, headers)
        return Upload(body.pieces(), body.size_bytes)
    payload_hash = claimed if re.fullmatch("[0-9a-f]{64}", claimed) else _UNSIGNED
    return Upload(incoming.pieces(incoming.left_bytes), incoming.left_bytes, payload_hash)


def upload(incoming: Incoming, headers: Mapping[str, str]) -> Upload:
    """Chunk signatures are made with our key, so they go. A checksum is the store's to verify."""
    trailer = headers.get("x-amz-trailer", "").lower()
    if not trailer or not headers.get("x-amz-content-sha256", "").startswith("STREAMING-"):
        return content(incoming, headers)
    if trailer not in _CHECKSUM_LENGTHS:
        raise Refusal(HTTPStatus.NOT_IMPLEMENTED, "NotImplemented", "an unknown kind of trailer")
    body = _Chunked(incoming, headers)
    whole, rest = divmod(body.size_bytes, PIECE_BYTES)
    framing = whole * _framing_bytes(PIECE_BYTES) + _framing_bytes(rest)
    ending = len(_ending(trailer, b"")) + _CHECKSUM_LENGTHS[trailer]
    encodings = filter(None, ("aws-chunked", content_encoding(headers)))
    return Upload(
        _framed(body, trailer),
        body.size_bytes + framing + ending,
        "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
        {
            "content-encoding": ",".join(encodings),
            "x-amz-decoded-content-length": str(body.size_bytes),
            "x-amz-trailer": trailer,
        },
    )


def content_encoding(headers: Mapping[str, str]) -> str:
    """That of the object itself."""
    names = (name.strip() for name in headers.get("content-encoding", "").split(","))
    return ",".join(name for name in names if name != "aws-chunked")


class _Chunked:
    def __init__(self, incoming: Incoming, headers: Mapping[str, str]) -> None:
        size_bytes = chunked.byte_count(headers.get("x-amz-decoded-content-length", ""))
        if size_bytes is None:
            raise _malformed()
        self._incoming = incoming
        self.size_bytes = size_bytes
        self.trailers: dict[str, bytes] = {}

    def pieces(self) -> Iterator[bytes]:
        """All but the last are full. That one waits for a proper end, lest the store commit."""
        left_bytes = self.size_bytes
        held = bytearray()
        while size_bytes := self._chunk_size():
            if (left_bytes := left_bytes - size_bytes) < 0:
                raise _malformed()
            for piece in self._incoming.pieces(size_bytes):
                held += piece
                if len(held) > PIECE_BYTES:
                    yield bytes(held[:PIECE_BYTES])
                    del held[:PIECE_BYTES]
            if self._incoming.line():
                raise _malformed()
        self._read_trailers()
        if left_bytes or self._incoming.left_bytes:
            raise _malformed()
        if held:
            yield bytes(held)

    def _chunk_size(self) -> int:
        if (size_bytes := chunked.chunk_size(self._incoming.line())) is None:
            raise _malformed()
        return size_bytes

    def _read_trailers(self) -> None:
        for _ in range(chunked.MAX_TRAILER_LINES):
            if self._incoming.left_bytes:
                name, _colon, value = self._incoming.line().partition(b":")
                self.trailers[name.decode("latin-1").lower()] = value.strip()


def _framed(body: _Chunked, trailer: str) -> Iterator[bytes]:
    left_bytes = body.size_bytes
    last = b""
    for piece in body.pieces():
        if left_bytes := left_bytes - len(piece):
            yield chunked.chunk(piece)
        else:
            last = chunked.chunk(piece)
    if len(checksum := body.trailers.get(trailer, b"")) != _CHECKSUM_LENGTHS[trailer]:
        raise _malformed()
    yield last + _ending(trailer, checksum)


def _framing_bytes(size_bytes: int) -> int:
    return len(f"{size_bytes:x}\r\n\r\n") if size_bytes else 0


def _ending(trailer: str, checksum: bytes) -> bytes:
    return chunked.last_chunk(b"%b:%b" % (trailer.encode(), checksum))


def _malformed() -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, "IncompleteBody", "a malformed aws-chunked body")
