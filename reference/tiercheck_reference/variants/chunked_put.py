"""A PUT of unknown length, as the AWS C++ SDK sends it: in chunks, with the checksum at the end."""

import base64
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from urllib.parse import quote, urlsplit

import urllib3
from minio.credentials.credentials import Credentials
from minio.signer import sign_v4_s3
from minio.time import to_amz_date

from tiercheck.stores.base import StoreError
from tiercheck.stores.s3.bucket import S3Bucket

_CHUNK_BYTES = 8192  # the least that S3 takes
_CHECKSUM = "x-amz-checksum-crc32"
_PAYLOAD = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"


def put_in_chunks(pool: urllib3.PoolManager, bucket: S3Bucket, key: str, data: bytes) -> None:
    """Sends `Transfer-Encoding: chunked` around `aws-chunked`, and no `Content-Length`."""
    url = f"{bucket.endpoint_url.rstrip('/')}/{bucket.name}/{quote(bucket.key_prefix + key)}"
    now = datetime.now(UTC)
    headers = sign_v4_s3(
        method="PUT",
        url=urlsplit(url),
        region=bucket.region,
        headers={
            "Host": urlsplit(url).netloc,
            "Content-Encoding": "aws-chunked",
            "x-amz-content-sha256": _PAYLOAD,
            "x-amz-date": to_amz_date(now),
            "x-amz-decoded-content-length": str(len(data)),
            "x-amz-trailer": _CHECKSUM,
        },
        credentials=Credentials(bucket.access_key.revealed, bucket.secret_key.revealed),
        content_sha256=_PAYLOAD,
        date=now,
    )
    texts = {name: str(value) for name, value in headers.items()}
    try:
        reply = pool.urlopen("PUT", url, body=_chunks(data), headers=texts, chunked=True)
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise StoreError(f"cannot write {key}: {error}") from None
    if reply.status != 200:
        raise StoreError(f"cannot write {key}: HTTP {reply.status}")


def _chunks(data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), _CHUNK_BYTES):
        chunk = data[start : start + _CHUNK_BYTES]
        yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
    checksum = base64.b64encode(zlib.crc32(data).to_bytes(4))
    yield b"0\r\n%b:%b\r\n\r\n" % (_CHECKSUM.encode(), checksum)
