"""The gateway's HTTP side, on loopback."""

import hmac
import re
import socket
import sys
import threading
import traceback
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from tiercheck.config.secret import Secret
from tiercheck.rpc.loopback import LoopbackServer, QuietHandler
from tiercheck.stores.base import StoreError
from tiercheck.stores.proxy import chunked
from tiercheck.stores.s3.gateway.bodies import ClientLeft, Incoming
from tiercheck.stores.s3.gateway.documents import Refusal
from tiercheck.stores.s3.gateway.relay import Relay, RelayedReply, error_answer
from tiercheck.stores.s3.gateway.translation import parse_request

_CREDENTIAL = re.compile(r"AWS4-HMAC-SHA256 +Credential=([^/]*)/")


class GatewayServer(LoopbackServer):
    """The listener on loopback that the plugin takes for S3."""

    def __init__(self, relay: Relay, access_key: Secret) -> None:
        super().__init__(_GatewayHandler)
        self.relay = relay
        self.access_key = access_key
        self.breakdown: str | None = None
        self._clients: set[socket.socket] = set()
        self._clients_changed = threading.Condition()

    def hang_up(self, timeout_s: float) -> bool:
        """Hangs up on every client. False if a request is still with the store after the wait."""
        self.close()
        with self._clients_changed:
            for client in self._clients:
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
            return self._clients_changed.wait_for(lambda: not self._clients, timeout_s)

    def process_request(self, request: Any, client_address: Any) -> None:
        """Remember the client, so that `hang_up` reaches it."""
        with self._clients_changed:
            self._clients.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        """Forget a client that has been served."""
        with self._clients_changed:
            super().close_request(request)
            self._clients.discard(request)
            self._clients_changed.notify_all()

    def handle_error(self, request: object, client_address: object) -> None:
        """Record a bug of ours, which must not pass for a fault of the store."""
        # The store's side raises StoreError alone, so an OSError is the client's leaving.
        if (error := sys.exception()) and not isinstance(error, OSError | ClientLeft):
            self.breakdown = describe_bug(error)


def describe_bug(error: BaseException) -> str:
    """Without its text, which may quote a header."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    return f"the S3 gateway broke: {type(error).__name__} at {place}"


class _GatewayHandler(QuietHandler):
    server: GatewayServer

    def _serve(self) -> None:
        try:
            with chunked.request_body(self.headers, self.rfile) as body:
                self._serve_with(Incoming(body.stream, body.size_bytes))
        except chunked.BadFraming as bad:
            self.send_error(bad.status, str(bad))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _serve_with(self, incoming: Incoming) -> None:
        headers = {
            name.lower(): ",".join(
                re.sub(r"\s*[\r\n]\s*", " ", each) for each in self.headers.get_all(name, [])
            ).strip(" \t")
            for name in self.headers
        }
        self._incoming = incoming
        self._has_answered = False
        if self._has_access_key():
            self._relay(headers)
        else:
            self._send(error_answer(403, "InvalidAccessKeyId", "the access key is not known"))

    def _has_access_key(self) -> bool:
        given = _CREDENTIAL.match(self.headers.get("Authorization", ""))
        expected = self.server.access_key.revealed.encode()
        return given is not None and hmac.compare_digest(given[1].encode(), expected)

    def _relay(self, headers: dict[str, str]) -> None:
        relay = self.server.relay
        try:
            request = parse_request(self.command, self.path, headers)
            with relay.answer(request, self._incoming) as answer:
                self._send(answer)
        except Refusal as refusal:
            if refusal.status is HTTPStatus.NOT_IMPLEMENTED:
                relay.note(f"a limit of the gateway: {refusal}")
            self._send(error_answer(refusal.status, refusal.code, f"tiercheck: {refusal}"))
        except StoreError as error:
            relay.suspect_the_store(str(error))
            if self._has_answered:
                self.close_connection = True  # what was cut stays cut
            else:
                self._send(error_answer(503, "ServiceUnavailable", f"tiercheck: {error}"))

    def _send(self, answer: RelayedReply) -> None:
        self._incoming.drain()  # or a client that is still sending would not see the reply
        self._has_answered = True
        has_body = self.command != "HEAD"
        is_chunked = has_body and answer.size_bytes is None
        self.send_response_only(answer.status)
        self.send_header("Date", self.date_time_string())
        for name, value in answer.headers.items():
            self.send_header(name, value)
        if is_chunked:
            self.send_header("Transfer-Encoding", "chunked")
        elif answer.size_bytes is not None and answer.status not in (204, 304):
            self.send_header("Content-Length", str(answer.size_bytes))
        self.end_headers()
        for piece in answer.pieces:
            if has_body:
                self.wfile.write(chunked.chunk(piece) if is_chunked else piece)
        if is_chunked:
            self.wfile.write(chunked.last_chunk())
