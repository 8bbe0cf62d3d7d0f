"""The tap for anything that speaks S3: an HTTP proxy that asks the gate about each request.

Headers and bodies pass unchanged, Host among them, so the store still verifies each signature.
Only a chunked body is framed anew.
"""

import re
import socket
import struct
import sys
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from urllib.parse import unquote, urlsplit

from tiercheck.faults.proxy_lag import ProxyLag
from tiercheck.faults.rules import Phase, S3Action
from tiercheck.rpc.client import HOST
from tiercheck.rpc.loopback import LoopbackServer, QuietHandler
from tiercheck.stores.s3 import chunked, requests
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck.stores.s3.requests import S3Request

_MAX_BATCH_DELETE_BYTES = 2 * 1024 * 1024  # S3 allows 1,000 keys of 1 KiB
_MAX_SHOWN_BODY_BYTES = 128 * 1024 * 1024
_STORE_TIMEOUT_S = 120
_REFUSALS = {
    S3Action.UNAVAILABLE: (HTTPStatus.SERVICE_UNAVAILABLE, "SlowDown"),
    S3Action.FORBIDDEN: (HTTPStatus.FORBIDDEN, "AccessDenied"),
    S3Action.FAIL_ONE_KEY: (HTTPStatus.INTERNAL_SERVER_ERROR, "InternalError"),
}
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_HOP_HEADERS = ("connection", "keep-alive", "transfer-encoding")


class S3Proxy(LoopbackServer):
    """Relays a broker's requests to its store, and fails those that `ask` says to."""

    def __init__(
        self,
        bucket: S3Bucket,
        ask: Callable[[S3Request], S3Action],
        *,
        delete: Callable[[str], None],
        shows_bodies: bool = False,
    ) -> None:
        """A signed batch cannot lose a key, so `delete` removes those that are not to fail."""
        super().__init__(_ProxyHandler)
        self.store_port = urlsplit(bucket.endpoint_url).port
        self.ask = ask
        self.shows_bodies = shows_bodies
        self.access_key = bucket.access_key
        self.requests_under_way: set[object] = set()
        self.relayed_bytes = 0
        self.lag = ProxyLag()
        self.delete = delete
        self.breakdown = ""  # a bug of ours, which to the broker looked like a store fault
        self.start()

    def handle_error(self, request: object, client_address: object) -> None:
        """Record a bug of ours, which must not pass for a fault of the store."""
        # Either side may leave mid-request, and the death of the store is noticed elsewhere.
        if not isinstance(error := sys.exception(), OSError | HTTPException):
            self.breakdown = f"the S3 proxy broke: {error!r}"


class _ProxyHandler(QuietHandler):
    server: S3Proxy

    def _serve(self) -> None:
        try:
            with chunked.request_body(self.headers, self.rfile) as body:
                self._serve_with(body)
        except chunked.BadFraming as bad:
            self.send_error(bad.status, str(bad))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _serve_with(self, body: chunked.RequestBody) -> None:
        self._size_bytes, self._trailers = body.size_bytes, body.trailers
        self._body: Iterable[bytes] = chunked.pieces_of(body.stream, body.size_bytes)
        self._is_batch = requests.is_batch_delete(self.command, self.path)
        self._shown_body = b""
        if not self._is_batch:
            self._keys = [requests.object_key(self.path)]
            if self.server.shows_bodies and self._size_bytes <= _MAX_SHOWN_BODY_BYTES:
                self._shown_body = self._content()
        elif self._size_bytes <= _MAX_BATCH_DELETE_BYTES:
            self._keys = requests.batch_keys(self._content())
        else:
            self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
            return
        self.server.requests_under_way.add(self)
        try:
            with self.server.lag.timing():
                self._obey_the_gate()
        finally:
            self.server.requests_under_way.discard(self)

    def _content(self) -> bytes:
        """Reads the whole body, which is still forwarded as it came."""
        self._body = [whole := b"".join(self._body)]
        return chunked.without_aws_chunks(self.headers, whole)

    def _obey_the_gate(self) -> None:
        action = self._ask(Phase.BEFORE)
        if action is S3Action.FAIL_ONE_KEY:
            if self._is_batch and self._has_access_key():
                self._delete_all_but_logs()
                return
            if self._is_batch or not requests.is_log_object(self._keys[0]):
                action = S3Action.PASS
        if action not in (S3Action.PASS, S3Action.CUT_BODY):
            with self.server.lag.paused():
                for _ in self._body:  # or a client that is still sending would not see the reply
                    pass
            self._refuse(action)
            return
        with closing(HTTPConnection(HOST, self.server.store_port, _STORE_TIMEOUT_S)) as store:
            if action is S3Action.CUT_BODY and self._size_bytes:
                self._forward(store, self._size_bytes // 2)
                self._reset()
                return
            self._forward(store, self._size_bytes)
            with store.getresponse() as reply:
                if action is S3Action.PASS:
                    action = self._ask(Phase.AFTER)
                if action in (S3Action.PASS, S3Action.CUT_BODY):
                    self._relay(reply, is_cut=action is S3Action.CUT_BODY)
                else:
                    self._refuse(action)

    def _ask(self, phase: Phase) -> S3Action:
        keys = tuple(self._keys)
        return self.server.ask(S3Request(self.command, self.path, keys, phase, self._shown_body))

    def _forward(self, store: HTTPConnection, size_bytes: int) -> None:
        store.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
        came_in_chunks = "Transfer-Encoding" in self.headers
        # A store may want a length, but a header that the client has signed must stay.
        goes_in_chunks = came_in_chunks and "transfer-encoding" in self._signed_headers()
        for name, value in self.headers.items():
            if not (came_in_chunks and name.lower() in _FRAMING_HEADERS):
                store.putheader(name, value)
        if goes_in_chunks:
            store.putheader("Transfer-Encoding", self.headers["Transfer-Encoding"])
        elif came_in_chunks:
            store.putheader("Content-Length", str(self._size_bytes))
        store.endheaders()
        is_whole = size_bytes == self._size_bytes
        with self.server.lag.paused():
            for piece in self._body:
                if sent := piece[:size_bytes]:
                    _send(store, chunked.chunk(sent) if goes_in_chunks else sent)
                    size_bytes -= len(sent)
        if goes_in_chunks and is_whole:
            _send(store, chunked.last_chunk(*self._trailers))

    def _signed_headers(self) -> list[str]:
        signature = f"{self.headers.get('Authorization', '')} {unquote(self.path)}"
        named = re.search(r"SignedHeaders=([\w;-]+)", signature)
        return named[1].split(";") if named else []

    def _relay(self, reply: HTTPResponse, *, is_cut: bool) -> None:
        # Only listings and errors come without a length, and they are small.
        whole = reply.read() if reply.length is None else None
        size_bytes = (reply.length or 0) if whole is None else len(whole)
        if is_cut and not size_bytes:
            self._reset()
            return
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in _HOP_HEADERS:
                self.send_header(name, value)
        if whole is not None:
            self.send_header("Content-Length", str(size_bytes))
        self.end_headers()
        if is_cut:
            size_bytes //= 2
            self.close_connection = True  # in order, so that only counting bytes can tell
        pieces = chunked.pieces_of(reply, size_bytes) if whole is None else [whole[:size_bytes]]
        for piece in pieces:
            with self.server.lag.paused():
                self.wfile.write(piece)
            self.server.relayed_bytes += len(piece)

    def _has_access_key(self) -> bool:
        credential = f"Credential={self.server.access_key.revealed}/"
        return credential in self.headers.get("Authorization", "")

    def _delete_all_but_logs(self) -> None:
        failed = list(filter(requests.is_log_object, self._keys)) or self._keys[:1]
        deleted = [key for key in self._keys if key not in failed]
        for key in deleted:
            self.server.delete(key)
        self._answer(HTTPStatus.OK, requests.batch_delete_body(deleted, failed))

    def _refuse(self, action: S3Action) -> None:
        if action is S3Action.RESET:
            self._reset()
        else:
            status, code = _REFUSALS[action]
            self._answer(status, requests.error_body(code))

    def _answer(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "application/xml")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _reset(self) -> None:
        self.close_connection = True
        with suppress(OSError):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        # Here, because the server would first shut the socket down in order.
        self.rfile.close()
        self.connection.close()


def _send(store: HTTPConnection, data: bytes) -> None:
    # A store that refuses a conditional PUT may hang up at once, and its reply is still to be read.
    with suppress(BrokenPipeError, ConnectionResetError):
        store.send(data)
