"""The S3 proxy and the gateway take `Transfer-Encoding: chunked`, and pass conditional PUTs on."""

import base64
import hashlib
import random
import socket
import zlib
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest
from minio.credentials import Credentials
from minio.signer import sign_v4_s3
from minio.time import to_amz_date
from msgspec.structs import replace

from side_servers import running_minio
from tiercheck.faults.rules import Phase, S3Action
from tiercheck.stores.proxy import chunked
from tiercheck.stores.s3.gateway.gateway import S3Gateway

DATA = random.Random(1).randbytes(600_000)
CHUNKED = {"transfer-encoding": "chunked"}


class Client:
    """Signs with the real algorithm, and sends the body exactly as it is given."""

    def __init__(self, port, bucket):
        self.port, self.bucket = port, bucket

    def head(self, method, key, signed, unsigned):
        now = datetime.now(UTC)
        host = f"127.0.0.1:{self.port}"
        path = f"/{self.bucket.name}/{key}"
        headers = {"x-amz-content-sha256": "UNSIGNED-PAYLOAD", **dict(signed)}
        headers = sign_v4_s3(
            method=method,
            url=urlsplit(f"http://{host}{path}"),
            region=self.bucket.region,
            headers={"host": host, "x-amz-date": to_amz_date(now), **headers},
            credentials=Credentials(
                self.bucket.access_key.revealed, self.bucket.secret_key.revealed
            ),
            content_sha256=headers["x-amz-content-sha256"],
            date=now,
        )
        lines = [f"{name}: {value}" for name, value in {**headers, **dict(unsigned)}.items()]
        return "\r\n".join([f"{method} {path} HTTP/1.1", *lines, "", ""]).encode()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=20)

    def send(self, method, key, body=b"", *, signed=(), unsigned=(), on=None):
        with closing(on.dup() if on else self.connect()) as connection:
            connection.sendall(self.head(method, key, signed, unsigned) + body)
            with HTTPResponse(connection, method=method) as reply:
                reply.begin()
                reply.content = reply.read()
                return reply

    def stored(self, key):
        reply = self.send("GET", key)
        assert reply.status in (200, 404)
        return reply.content if reply.status == 200 else None


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as minio:
        yield minio


@pytest.fixture
def proxy(minio):
    minio.proxy.ask = lambda request: S3Action.PASS
    yield Client(minio.proxy.port, minio.place)
    assert not minio.proxy.breakdown


@pytest.fixture(scope="module")
def gateway(minio):
    gateway = S3Gateway(minio.place)
    try:
        gateway.start()
        client = Client(gateway.port, replace(minio.place, access_key=gateway.access_key))
        assert client.send("PUT", "").status == 200
        yield client
    finally:
        gateway.stop()
    assert gateway.failure() is None


@pytest.fixture(params=["proxy", "gateway"])
def client(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def key(request):
    return hashlib.sha256(request.node.name.encode()).hexdigest()


def in_chunks(data, size_bytes=70_001, *, extension=b"", trailers=b""):
    pieces = [data[at : at + size_bytes] for at in range(0, len(data), size_bytes)]
    framed = (b"%X%b\r\n%b\r\n" % (len(piece), extension, piece) for piece in pieces)
    return b"".join(framed) + b"0%b\r\n%b\r\n" % (extension, trailers)


def as_the_cpp_sdk_sends(data, crc=None):
    """aws-chunked with a trailing checksum, inside chunks whose header is signed."""
    checksum = base64.b64encode((zlib.crc32(data) if crc is None else crc).to_bytes(4))
    inner = in_chunks(data, 65_536, trailers=b"x-amz-checksum-crc32:%b\r\n" % checksum)
    return in_chunks(inner), CHUNKED | {
        "content-encoding": "aws-chunked",
        "x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
        "x-amz-decoded-content-length": str(len(data)),
        "x-amz-trailer": "x-amz-checksum-crc32",
    }


@pytest.mark.parametrize(
    "framing", [{}, {"extension": b' ;a=1;b="2"'}, {"trailers": b"Note: one\r\nMore: two\r\n"}]
)
def test_plain_chunks_are_stored_whole_and_leave_the_connection_usable(client, key, framing):
    with client.connect() as connection:
        for data in (DATA, b"", b"x"):
            body = in_chunks(data, **framing)
            assert client.send("PUT", key, body, unsigned=CHUNKED, on=connection).status == 200
            assert client.send("GET", key, on=connection).content == data


def test_chunks_override_a_length(client, key):
    headers = {"Transfer-Encoding": "Chunked ", "Content-Length": "2"}
    assert client.send("PUT", key, in_chunks(b"12345"), unsigned=headers).status == 200
    assert client.stored(key) == b"12345"


def test_aws_chunks_inside_chunks_are_stored_only_with_the_right_checksum(client, key):
    body, headers = as_the_cpp_sdk_sends(DATA, crc=1)
    assert client.send("PUT", key, body, signed=headers).status == 400
    assert client.stored(key) is None
    body, headers = as_the_cpp_sdk_sends(DATA)
    assert client.send("PUT", key, body, signed=headers).status == 200
    assert client.stored(key) == DATA


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"xyz\r\n", 400, "does not begin with its size"),
        (b"-1\r\n", 400, "does not begin with its size"),
        (b"0x1\r\n", 400, "does not begin with its size"),
        (b"1\nx\n0\n\n", 400, "no CRLF"),
        (b"1;" + b"a" * 2000, 400, "no CRLF"),
        (b"1\r\nxy\r\n", 400, "longer than its size"),
        (b"1\r\nx\r\n0\r\nGET / HTTP/1.1\r\n\r\n", 400, "not of the form"),
        (b"1\r\nx\r\n0\r\n" + b"a: b\r\n" * 9, 400, "more than 8 trailers"),
        (b"1\r\nx\r\nffffffffff\r\n", 413, "over 5 GiB"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_framing_is_refused_with_its_cause_and_stores_nothing(client, key, body, status, cause):
    reply = client.send("PUT", key, body, unsigned=CHUNKED)
    assert (reply.status, reply.will_close) == (status, True)
    assert cause in reply.reason
    assert client.stored(key) is None


def test_the_size_limit_counts_all_chunks(client, key, monkeypatch):
    monkeypatch.setattr(chunked, "MAX_BODY_BYTES", 10)
    assert client.send("PUT", key, in_chunks(b"x" * 11, 2), unsigned=CHUNKED).status == 413
    assert client.send("PUT", key, in_chunks(b"x" * 10, 2), unsigned=CHUNKED).status == 200


def test_another_transfer_coding_is_refused(client, key):
    headers = {"transfer-encoding": "gzip, chunked"}
    assert client.send("PUT", key, in_chunks(b"x"), unsigned=headers).status == 501


@pytest.mark.parametrize("missing_bytes", [1, 5, 9])
def test_a_client_that_leaves_stores_nothing(client, key, missing_bytes):
    with client.connect() as connection:
        body = in_chunks(b"0123456789")[:-missing_bytes]
        connection.sendall(client.head("PUT", key, (), CHUNKED) + body)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""
    assert client.stored(key) is None


def test_conditional_puts_get_the_stores_answer(client, key):
    def put(data, **condition):
        signed = {name.replace("_", "-"): value for name, value in condition.items()}
        return client.send("PUT", key, data, signed=signed, unsigned={"content-length": len(data)})

    etag = put(b"first", if_none_match="*").getheader("ETag")
    assert put(DATA * 10, if_none_match="*").status == 412
    assert client.send("GET", key, signed={"if-none-match": etag}).status == 304
    assert put(b"second", if_match=etag).status == 200
    assert put(b"third", if_match=etag).status == 412
    assert client.stored(key) == b"second"


def test_the_proxy_shows_a_body_without_either_framing(minio, proxy, key, monkeypatch):
    shown = []
    monkeypatch.setattr(minio.proxy, "shows_bodies", True)
    minio.proxy.ask = lambda request: shown.append(request.body) or S3Action.PASS
    body, headers = as_the_cpp_sdk_sends(DATA)
    assert proxy.send("PUT", key, body, signed=headers).status == 200
    assert shown == [DATA, DATA]


@pytest.mark.parametrize("action", [S3Action.CUT_BODY, S3Action.RESET])
def test_a_fault_before_a_chunked_write_stores_nothing(minio, proxy, key, action):
    def ask(request):
        return action if (request.method, request.phase) == ("PUT", Phase.BEFORE) else S3Action.PASS

    minio.proxy.ask = ask
    body, headers = as_the_cpp_sdk_sends(DATA)
    with pytest.raises(ConnectionError):
        proxy.send("PUT", key, body, signed=headers)
    assert proxy.stored(key) is None
