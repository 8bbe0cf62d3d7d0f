"""The store `minio`. MinIO is AGPL, so tiercheck runs it and does not ship it."""

from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

from msgspec.structs import replace

from tiercheck.config.secret import Secret
from tiercheck.infra.process import LOOPBACK
from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.conda import CondaPackage
from tiercheck.infra.provision.java import Jdk
from tiercheck.infra.provision.maven import Artifact, resolve_jars
from tiercheck.stores.backend import Installation, StoreBackend
from tiercheck.stores.base import ScannedStore
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck.stores.s3.protocol import S3Protocol
from tiercheck.stores.s3.server import MinioServer, s3_client

# It is one static binary.
_CONDA_MINIO = CondaPackage(
    "MinIO",
    "minio-server 2025.*",
    remedy="install the MinIO server and put minio on PATH",
    with_dependencies=False,
)
_SDK_GROUP = "software.amazon.awssdk"
# The broker brings SLF4J, and the JDK's own HTTP client is enough.
_LEFT_OUT = ("org.slf4j:*", f"{_SDK_GROUP}:apache5-client", f"{_SDK_GROUP}:netty-nio-client")
_SDK = [
    Artifact(_SDK_GROUP, name, "2.59.7", exclusions=_LEFT_OUT)
    for name in ("s3", "url-connection-client")
]


class MinioBackend(StoreBackend[S3Bucket]):
    """A bucket. The one that tiercheck starts is a MinIO's, behind a proxy that injects faults."""

    name = "minio"
    label = "MinIO"
    place_type = S3Bucket
    placeholders = tuple(
        f"s3.{part}"
        for part in ("endpoint", "bucket", "region", "prefix", "access_key", "secret_key")
    )
    address_placeholder, container_placeholder = placeholders[:2]
    target_file_placeholders = ("s3.host", "s3.port")
    keys_are_paths = False
    permission_to_list = "s3:ListBucket"
    permission_to_read = "s3:GetObject"
    sample_backend = "s3"
    # Aiven's plugin and the reference take the same names.
    sample_settings: ClassVar = {
        "key.prefix": "${s3.prefix}",
        "storage.s3.endpoint.url": "${s3.endpoint}",
        "storage.s3.bucket.name": "${s3.bucket}",
        "storage.s3.region": "${s3.region}",
        "storage.s3.path.style.access.enabled": "true",
        "storage.aws.access.key.id": "${s3.access_key}",
        "storage.aws.secret.access.key": "${s3.secret_key}",
    }

    def provision(self, progress: Progress) -> None:
        """Find MinIO, or install it from conda-forge."""
        self._program = provision_minio(progress)

    def installation(self) -> Installation:
        """Say where MinIO is, or what installs it."""
        minio = _CONDA_MINIO.find_program("minio")
        advice = "not on PATH; --store minio or --profile full installs it from conda-forge"
        return Installation(minio is not None, str(minio or advice))

    def server(self, folder: Path, log: Path) -> MinioServer:
        """Return a MinIO with one bucket."""
        return MinioServer(self._program, folder, log)

    def open(self, place: S3Bucket) -> AbstractContextManager[ScannedStore]:
        """Return a client for any bucket, ours or not."""
        return closing(s3_client(place))

    def values(self, place: S3Bucket, proxy_port: int | None) -> dict[str, str]:
        """Return the values of `${s3.*}`."""
        port = proxy_port or urlsplit(place.endpoint_url).port
        return {
            "s3.endpoint": f"http://{LOOPBACK}:{port}",
            "s3.host": LOOPBACK,
            "s3.port": str(port),
            "s3.bucket": place.name,
            "s3.region": place.region,
            "s3.prefix": place.key_prefix,
            "s3.access_key": place.access_key.revealed,
            "s3.secret_key": place.secret_key.revealed,
        }

    def protocol(self, place: S3Bucket) -> tuple[S3Protocol, int]:
        """Return S3's API, and the port of the bucket's server."""
        return S3Protocol(place.access_key), urlsplit(place.endpoint_url).port or 0

    def within(self, place: S3Bucket, key_prefix: str) -> S3Bucket:
        """Return the same bucket with that prefix in place of its own."""
        return replace(place, key_prefix=key_prefix)

    def new_place(self, place: S3Bucket, name: str) -> S3Bucket:
        """Create a bucket of that name, since a plugin need not take a key prefix."""
        bucket = replace(place, name=name, key_prefix="")
        with closing(s3_client(bucket)) as store:
            store.create_bucket()
        return bucket

    def secrets(self, place: S3Bucket) -> list[Secret]:
        """Return the secret key, and the session token if there is one."""
        return list(filter(None, (place.secret_key, place.session_token)))

    def identities(self, place: S3Bucket) -> list[Secret]:
        """Return the access key."""
        return [place.access_key]

    def sample_libraries(self, jdk: Jdk, progress: Progress) -> list[Path]:
        """Return the jars of the AWS SDK."""
        return resolve_jars("AWS SDK", _SDK, jdk, progress)


def provision_minio(progress: Progress) -> Path:
    """Return the server's program, from PATH or the cache, and install it if need be."""
    return _CONDA_MINIO.find_program("minio") or _CONDA_MINIO.provision(progress) / "bin" / "minio"
