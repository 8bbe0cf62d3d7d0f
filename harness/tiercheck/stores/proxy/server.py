"""An HTTP proxy before a store, which asks the gate about each request.

Headers and bodies pass unchanged, Host among them, so the store still verifies each signature.
Only a chunked body is framed anew.
"""

import re
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from itertools import chain
from urllib.parse import unquote

from tiercheck.faults.proxy_lag import ProxyLag
from tiercheck.faults.rules import Phase, S3Action
from tiercheck.rpc.client import HOST
from tiercheck.rpc.loopback import LoopbackServer, QuietHandler
from tiercheck.stores.proxy import chunked
from tiercheck.stores.proxy.requests import (
    Meaning,
    Reply,
    StoreProtocol,
    StoreRequest,
    is_log_object,
)
from tiercheck.stores.proxy.traffic import Exchange, Traffic

_MAX_BATCH_DELETE_BYTES = 2 * 1024 * 1024  # S3 allows 1,000 keys of 1 KiB
_MAX_SHOWN_BODY_BYTES = 128 * 1024 * 1024
_STORE_TIMEOUT_S = 120
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_HOP_HEADERS = ("connection", "keep-alive", "transfer-encoding")

Habit = Callable[[Meaning, Mapping[str, str]], Reply | None]
"""Gives the refusal of a store that is stricter than ours. Header names are in lower case."""


class StoreProxy(LoopbackServer):
    """Relays a broker's requests to its store, and fails those that `ask` says to."""

    def __init__(
        self,
        store_port: int,
        protocol: StoreProtocol,
        ask: Callable[[StoreRequest], S3Action] = lambda request: S3Action.PASS,
        *,
        delete: Callable[[str], None] = lambda key: None,
        shows_bodies: bool = False,
    ) -> None:
        """A signed batch cannot lose a key, so `delete` removes those that are not to fail."""
        super().__init__(_ProxyHandler)
        self.store_port = store_port
        self.protocol = protocol
        self.ask = ask
        self.shows_bodies = shows_bodies
        self.habit: Habit | None = None
        self.delay_s = 0.0  # before each request
        self.requests_under_way: set[object] = set()
        self.traffic = Traffic()
        self.lag = ProxyLag()
        self.delete = delete
        self.breakdown = ""  # a bug of ours, which to the broker looked like a store fault
        self.start()

    @property
    def relayed_bytes(self) -> int:
        """The size of all the bodies that it has passed from the store to its clients."""
        return self.traffic.totals().bytes_from_store

    def handle_error(self, request: object, client_address: object) -> None:
        """Record a bug of ours, which must not pass for a fault of the store."""
        # Either side may leave mid-request, and the death of the store is noticed elsewhere.
        if not isinstance(error := sys.exception(), OSError | HTTPException):
            self.breakdown = f"the store's proxy broke: {error!r}"


class _ProxyHandler(QuietHandler):
    server: StoreProxy

    def _serve(self) -> None:
        try:
            with chunked.request_body(self.headers, self.rfile) as body:
                self._serve_with(body)
        except chunked.BadFraming as bad:
            self.send_error(bad.status, str(bad))

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = _serve

    def _serve_with(self, body: chunked.RequestBody) -> None:
        self._size_bytes, self._trailers = body.size_bytes, body.trailers
        self._body: Iterable[bytes] = chunked.pieces_of(body.stream, body.size_bytes)
        self._named = {name.lower(): value for name, value in self.headers.items()}
        self._meaning = self.server.protocol.meaning(
            self.command, self.path, self._named, self._head
        )
        self._shown_body = b""
        if self._meaning.is_batch_delete:
            if self._size_bytes > _MAX_BATCH_DELETE_BYTES:
                self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
                return
        elif self.server.shows_bodies and self._size_bytes <= _MAX_SHOWN_BODY_BYTES:
            self._shown_body = self._content()
        self._exchange = Exchange(self.command, self._meaning, self._named.get("range", ""))
        self.server.traffic.begin(self._exchange)
        self.server.requests_under_way.add(self)
        try:
            with self.server.lag.timing():
                self._obey_the_gate()
        finally:
            self.server.traffic.end(self._exchange)
            self.server.requests_under_way.discard(self)

    def _head(self) -> bytes:
        """Reads a small body whole, and of a large one the first piece. It is still forwarded."""
        if self._size_bytes <= _MAX_BATCH_DELETE_BYTES:
            return self._content()
        first = next(rest := iter(self._body))
        self._body = chain([first], rest)
        return first

    def _content(self) -> bytes:
        """Reads the whole body, which is still forwarded as it came."""
        self._body = [whole := b"".join(self._body)]
        return chunked.without_aws_chunks(self.headers, whole)

    def _obey_the_gate(self) -> None:
        meaning, habit = self._meaning, self.server.habit
        time.sleep(self.server.delay_s)
        if habit and (refusal := habit(meaning, self._named)):
            self._skip_body()
            self._answer(refusal)
            return
        action = self._ask(Phase.BEFORE)
        if action is S3Action.FAIL_ONE_KEY:
            if meaning.is_batch_delete and self.server.protocol.is_from_owner(self._named):
                self._delete_all_but_logs()
                return
            if not any(map(is_log_object, meaning.keys)) and not meaning.is_batch_delete:
                action = S3Action.PASS
        if action not in (S3Action.PASS, S3Action.CUT_BODY):
            self._skip_body()
            self._refuse(action)
            return
        with closing(HTTPConnection(HOST, self.server.store_port, _STORE_TIMEOUT_S)) as store:
            if action is S3Action.CUT_BODY and self._size_bytes:
                self._forward(store, self._size_bytes // 2)
                self._reset()
                return
            serve = self.server.protocol.serve_itself
            if made := serve(self.command, self.path, self._named, self._body, store):
                self._exchange.bytes_to_store = self._size_bytes
                if action is S3Action.PASS and (action := self._ask(Phase.AFTER)) is S3Action.PASS:
                    self._answer(made)
                else:
                    self._refuse(action)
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
        action = self.server.ask(StoreRequest(self.command, self._meaning, phase, self._shown_body))
        if action is not S3Action.PASS:
            self._exchange.fault = f"{action} {phase} the store"
        return action

    def _skip_body(self) -> None:
        with self.server.lag.paused():
            for _ in self._body:  # or a client that is still sending would not see the reply
                pass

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
                    self._exchange.bytes_to_store += len(sent)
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
        self._exchange.status = reply.status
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
            self._exchange.bytes_from_store += len(piece)

    def _delete_all_but_logs(self) -> None:
        keys = self._meaning.keys
        failed = list(filter(is_log_object, keys)) or list(keys[:1])
        deleted = [key for key in keys if key not in failed]
        for key in deleted:
            self.server.delete(key)
        self._answer(self.server.protocol.partial_delete(deleted, failed))

    def _refuse(self, action: S3Action) -> None:
        if action in (S3Action.RESET, S3Action.CUT_BODY):
            self._reset()
        else:
            self._answer(self.server.protocol.refusal(action))

    def _answer(self, reply: Reply) -> None:
        self._exchange.status = reply.status
        self.send_response_only(reply.status)
        for name, value in {**reply.headers, "Content-Length": str(len(reply.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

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
