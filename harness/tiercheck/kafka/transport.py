"""The probe's view of the world: a clock, and a way to exchange frames with a node."""

import select
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from math import inf
from typing import NamedTuple, Protocol, Self

from tiercheck.errors import TargetUnavailable
from tiercheck.kafka.sasl import log_in
from tiercheck.kafka.security import PLAINTEXT, Security, tls_context
from tiercheck.outcomes import FieldValue, PossibleBreach, Violation
from tiercheck.waiting.waits import Expired, shorten
from tiercheck.wire.requests import RequestName

MAX_RESPONSE_BYTES = 128 * 1024 * 1024

_REQUESTS_ARE_ANSWERED = "LOG-01"
_LONGEST_CONNECT_S = 60
_LONGEST_IDLE_S = 30
_TLS_ALERT = b"\x15\x03"


class Address(NamedTuple):
    """A node's host and port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads HOST:PORT, where an IPv6 host stands in brackets."""
        host, _, port = text.rpartition(":")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Route(NamedTuple):
    """A client's way into a cluster."""

    bootstrap: str
    security: Security = PLAINTEXT
    least_fetch_wait_ms: int = 0


class Unanswered(StrEnum):
    """What a broker did with a request that it had been sent, in place of answering it."""

    HANG_UP = "hang-up"
    SILENCE = "silence"
    MALFORMED = "malformed"
    STALL = "stall"  # a client tried until its deadline, and got no answer that it could use

    def violation(self, request: RequestName, observed: str) -> Violation:
        """The broken promise, which known issues match by `api`, `argument`, `version` or `how`."""
        kind = "malformed-reply" if self is Unanswered.MALFORMED else "unanswered-request"
        fields: dict[str, FieldValue] = {"api": request.api, "how": self.value}
        fields |= {"argument": request.argument} if request.argument else {}
        fields |= {} if request.version is None else {"version": request.version}
        expected = f"an answer to {shorten(request)}"
        return Violation(kind, expected, observed, fields, _REQUESTS_ARE_ANSWERED)


class NoReply(TargetUnavailable, PossibleBreach):
    """The connection failed or timed out. The request may or may not have taken effect.

    Unless the check catches it or may have caused it, a live broker has then broken LOG-01.
    """

    how: Unanswered | None = None  # None if the request never reached the broker
    is_on_used_connection = False  # which the broker may have been closing anyway


class BadReply(TargetUnavailable, PossibleBreach):
    """A reply does not decode, or leaves out what was asked for."""


@contextmanager
def expiry_as_stall(api: str) -> Iterator[None]:
    """For a wait in a check's set-up that ends as soon as the broker answers this request."""
    try:
        yield
    except Expired as expired:
        if not expired.starved:
            observed = f"none that let the check go on: {expired}"
            expired.violation = Unanswered.STALL.violation(RequestName(api), observed)
        raise


class Transport(Protocol):
    """Exchanges frames with nodes, over TCP or in a simulation."""

    def send(self, node: Address, frame: bytes) -> bytes:
        """Sends a request's frame and returns the reply's. Raises `NoReply`."""

    def close(self) -> None:
        """Drops every connection. The next request opens a new one."""


class TcpTransport:
    """Keeps one connection to each node, with TLS and SASL if the cluster needs them."""

    def __init__(self, timeout_s: float, security: Security = PLAINTEXT) -> None:
        self._timeout_s = timeout_s
        self._security = security
        self._connections: dict[Address, _Connection] = {}

    def send(self, node: Address, frame: bytes) -> bytes:
        """Sends a request's frame and returns the reply's. Raises `NoReply`."""
        is_sent, is_used = False, True
        try:
            connection = self._connections.get(node)
            if connection is None or connection.is_stale():
                self._drop(node)
                connection = self._connections[node] = _Connection(node, self._timeout_s)
                connection.secure(self._security)
                is_used = False
            is_sent = True
            return connection.exchange(frame)
        except OSError as error:
            self._drop(node)
            no_reply = NoReply(f"no reply from the broker at {node}: {error}")
            if is_sent:
                no_reply.how, no_reply.is_on_used_connection = _how_unanswered(error), is_used
            raise no_reply from error
        except BaseException:
            self._drop(node)  # after an interruption, the next request would get this one's reply
            raise

    def close(self) -> None:
        """Drops every connection. The next request opens a new one."""
        for node in list(self._connections):
            self._drop(node)

    def _drop(self, node: Address) -> None:
        if connection := self._connections.pop(node, None):
            connection.close()


class _NotAFrame(ConnectionError):
    """What the broker sent cannot be the beginning of a reply."""


def _how_unanswered(error: OSError) -> Unanswered:
    if isinstance(error, _NotAFrame):
        return Unanswered.MALFORMED
    return Unanswered.SILENCE if isinstance(error, TimeoutError) else Unanswered.HANG_UP


class _Connection:
    def __init__(self, node: Address, timeout_s: float) -> None:
        self._host = node.host
        self._socket = socket.create_connection(node, min(timeout_s, _LONGEST_CONNECT_S))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(timeout_s)
        self._used_at_s = time.monotonic()
        self._renew_at_s = inf

    def secure(self, security: Security) -> None:
        if security.tls:
            context = tls_context(security.tls)
            self._socket = context.wrap_socket(self._socket, server_hostname=self._host)
        if security.sasl:
            self._renew_at_s = time.monotonic() + log_in(self.exchange, security.sasl) / 2

    def is_stale(self) -> bool:
        """Brokers and load balancers close an idle connection, and one whose login has expired."""
        if time.monotonic() > min(self._renew_at_s, self._used_at_s + _LONGEST_IDLE_S):
            return True
        closure = select.poll()  # between requests, nothing else makes the socket readable
        closure.register(self._socket, select.POLLIN)
        return bool(closure.poll(0))

    def exchange(self, frame: bytes) -> bytes:
        self._socket.sendall(struct.pack(">I", len(frame)) + frame)
        prefix = _receive(self._socket, 4)
        if prefix.startswith(_TLS_ALERT):
            raise ConnectionError("it speaks TLS")
        if (size_bytes := int.from_bytes(prefix)) > MAX_RESPONSE_BYTES:
            raise _NotAFrame(f"its reply begins with {prefix!r}, unlike Kafka's")
        reply = _receive(self._socket, size_bytes)
        self._used_at_s = time.monotonic()
        return reply

    def close(self) -> None:
        self._socket.close()


def _receive(connection: socket.socket, size_bytes: int) -> bytes:
    chunks = []
    while size_bytes:
        if not (chunk := connection.recv(min(size_bytes, 1 << 20))):
            raise ConnectionError("it closed the connection")
        chunks.append(chunk)
        size_bytes -= len(chunk)
    return b"".join(chunks)
