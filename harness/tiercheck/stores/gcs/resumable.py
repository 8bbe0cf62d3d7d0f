"""Resumable uploads as the service documents them, which the emulator does not keep to.

It appends a chunk that is sent again, commits the object when asked for the upload's status, and
hashes all that it has for each chunk. So the proxy gathers the chunks, and hands them over as one.
"""

import re
import tempfile
import threading
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection
from typing import BinaryIO

from tiercheck.stores.proxy.requests import Reply, query_of

_CONTENT_RANGE = re.compile(r"bytes (?:(?P<start>\d+)-\d*|\*)/(?:(?P<total>\d+)|\*)")
_PASSED_ON = ("host", "content-type", "x-goog-hash", "x-goog-upload-command")


@dataclass
class _Session:
    content: BinaryIO = field(default_factory=tempfile.TemporaryFile)
    lock: threading.Lock = field(default_factory=threading.Lock)
    size_bytes: int = 0
    outcome: Reply | None = None  # a finished upload gives it to every later request


class ResumableUploads:
    """The sessions that pass one proxy."""

    def __init__(self) -> None:
        self._sessions: dict[str, _Session] = {}

    def serve(
        self, target: str, headers: Mapping[str, str], body: Iterable[bytes], store: HTTPConnection
    ) -> Reply:
        """Take a chunk or a question about the status, and finish the upload once it is whole."""
        if (upload_id := query_of(target)["upload_id"]) not in self._sessions:
            self._sessions.setdefault(upload_id, _Session())
        session = self._sessions[upload_id]
        asked = _CONTENT_RANGE.fullmatch(headers.get("content-range", "bytes 0-/*"))
        with session.lock:
            start = int(asked["start"] or session.size_bytes) if asked else None
            if session.outcome or not asked or start is None or start > session.size_bytes:
                for _ in body:
                    pass
                return session.outcome or Reply(HTTPStatus.BAD_REQUEST, {}, b"")
            session.content.seek(start)
            session.content.writelines(body)
            session.size_bytes = max(session.size_bytes, session.content.tell())
            if "content-range" in headers and session.size_bytes != int(asked["total"] or -1):
                return _incomplete(session.size_bytes, headers)
            session.outcome = _hand_over(session, target, headers, store)
            return session.outcome


def _incomplete(size_bytes: int, headers: Mapping[str, str]) -> Reply:
    kept = {"Range": f"bytes=0-{size_bytes - 1}"} if size_bytes else {}
    if "x-guploader-no-308" in headers:
        return Reply(HTTPStatus.OK, kept | {"X-Http-Status-Code-Override": "308"}, b"")
    return Reply(HTTPStatus.PERMANENT_REDIRECT, kept, b"")


def _hand_over(
    session: _Session, target: str, headers: Mapping[str, str], store: HTTPConnection
) -> Reply:
    passed = {name: headers[name] for name in _PASSED_ON if name in headers}
    with session.content as content:
        content.seek(0)
        store.blocksize = 2**20
        store.request("PUT", target, content, passed | {"content-length": str(session.size_bytes)})
    with closing(store.getresponse()) as reply:
        return Reply(reply.status, {"Content-Type": "application/json"}, reply.read())
