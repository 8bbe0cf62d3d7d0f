"""Request bodies in chunks: HTTP's transfer coding, and aws-chunked, which has the same framing."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import IO, TypeAlias

MAX_BODY_BYTES = 5 * 1024**3 + 64 * 1024**2  # S3's largest PUT, with room for aws-chunked framing
MAX_LINE_BYTES = 1024
MAX_TRAILER_LINES = 8

_PIECE_BYTES = 256 * 1024
_IN_MEMORY_BYTES = 8 * 1024 * 1024

Stream: TypeAlias = io.BufferedIOBase | IO[bytes]


class BadFraming(Exception):
    """The body cannot be read, and so neither can a further request on its connection."""

    def __init__(self, reason: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class RequestBody:
    """A body without its transfer coding. Any aws-chunked framing is still in it."""

    stream: Stream
    size_bytes: int
    trailers: tuple[bytes, ...] = ()  # whole lines, without their endings


@contextmanager
def request_body(headers: Message, connection: Stream) -> Iterator[RequestBody]:
    """A chunked body is read whole first, as a store wants its length before its first byte.

    Raises `BadFraming`, or `ConnectionError` if the client leaves.
    """
    if not (codings := headers.get_all("Transfer-Encoding")):
        size_bytes = byte_count(",".join(headers.get_all("Content-Length", ["0"])).strip(" \t"))
        if size_bytes is None:
            raise BadFraming("Content-Length is not one number", HTTPStatus.LENGTH_REQUIRED)
        yield RequestBody(connection, size_bytes)
        return
    if ",".join(codings).strip().lower() != "chunked":
        raise BadFraming("a transfer coding other than chunked", HTTPStatus.NOT_IMPLEMENTED)
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        for piece in _data_of_chunks(connection):
            spool.write(piece)
        body = RequestBody(spool, spool.tell(), _trailers(connection))
        spool.seek(0)
        yield body


def without_aws_chunks(headers: Message, body: bytes) -> bytes:
    """What the store will keep. Bad framing is left as it is, for the store to refuse."""
    if headers.get("x-amz-content-sha256", "").startswith("STREAMING-"):
        with suppress(BadFraming, ConnectionError):
            return b"".join(_data_of_chunks(io.BytesIO(body)))
    return body


def pieces_of(stream: Stream, size_bytes: int) -> Iterator[bytes]:
    """Exactly that many bytes, in pieces of a bounded size. Raises `ConnectionError`."""
    while size_bytes:
        if not (piece := stream.read(min(size_bytes, _PIECE_BYTES))):
            raise ConnectionError("a body ended early")
        size_bytes -= len(piece)
        yield piece


def byte_count(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else None


def chunk_size(line: bytes) -> int | None:
    """From a chunk's first line, whose extensions say nothing that we need."""
    size = re.fullmatch(rb"([0-9a-fA-F]{1,16})[ \t]*(;.*)?", line)
    return int(size[1], 16) if size else None


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def last_chunk(*trailers: bytes) -> bytes:
    return b"\r\n".join([b"0", *trailers, b"", b""])


def _data_of_chunks(stream: Stream) -> Iterator[bytes]:
    left_bytes = MAX_BODY_BYTES
    while (size_bytes := chunk_size(_line(stream))) != 0:
        if size_bytes is None:
            raise BadFraming("a chunk does not begin with its size")
        if (left_bytes := left_bytes - size_bytes) < 0:
            raise BadFraming("a body of over 5 GiB", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        yield from pieces_of(stream, size_bytes)
        if _line(stream):
            raise BadFraming("a chunk is longer than its size")


def _trailers(stream: Stream) -> tuple[bytes, ...]:
    lines: list[bytes] = []
    while line := _line(stream):
        if len(lines) == MAX_TRAILER_LINES:
            raise BadFraming(f"more than {MAX_TRAILER_LINES} trailers")
        if not re.fullmatch(rb"[\w-]+:[^\r]*", line):
            raise BadFraming("a trailer is not of the form NAME: VALUE")
        lines.append(line)
    return tuple(lines)


def _line(stream: Stream) -> bytes:
    line = stream.readline(MAX_LINE_BYTES)
    if line.endswith(b"\r\n"):
        return line[:-2]
    if line.endswith(b"\n") or len(line) == MAX_LINE_BYTES:
        raise BadFraming(f"a line of the framing has no CRLF within {MAX_LINE_BYTES} bytes")
    raise ConnectionError("a body ended early")
