"""A MinIO on loopback with one bucket, and the S3 proxy in front of it."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tiercheck.config.secret import Secret
from tiercheck.infra.process import LOOPBACK, ReservedPort
from tiercheck.infra.side_server import side_server, wait_until_up
from tiercheck.stores.backend import StoreServer
from tiercheck.stores.base import StoreError
from tiercheck.stores.proxy.server import StoreProxy
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck.stores.s3.protocol import S3Protocol

if TYPE_CHECKING:
    from tiercheck.stores.s3.store import S3Store

_ENVIRONMENT = {
    "MINIO_UPDATE": "off",
    "MINIO_CALLHOME_ENABLE": "off",
    "MINIO_BROWSER": "off",
    "MINIO_CI_CD": "on",  # it then sets no memory aside
}


class MinioServer(StoreServer[S3Bucket]):
    """Its proxy passes every request until it is given another `ask`."""

    description = "MinIO, on loopback"
    longest_key_part = 255  # each is the name of a folder
    proxy: StoreProxy

    def __init__(self, program: Path, folder: Path, log: Path) -> None:
        self._folder = folder
        self._port = ReservedPort()
        address = f"{LOOPBACK}:{self._port.number}"
        self.place = S3Bucket(
            endpoint_url=f"http://{address}",
            name="tiercheck",
            region="us-east-1",
            access_key=Secret(secrets.token_hex(10)),
            secret_key=Secret(secrets.token_hex(20)),
            key_prefix="tiered/",
        )
        self._store = s3_client(replace(self.place, key_prefix=""))
        options = ("--quiet", "--address", address, "--certs-dir", folder / "certs")
        environment = {
            **_ENVIRONMENT,
            "HOME": str(folder),
            "MINIO_ROOT_USER": self.place.access_key.revealed,
            "MINIO_ROOT_PASSWORD": self.place.secret_key.revealed,
        }
        command: list[str | Path] = [program, "server", *options, folder / "data"]
        self._process = side_server("MinIO", command, environment, log)
        protocol = S3Protocol(self.place.access_key)
        self.proxy = StoreProxy(self._port.number, protocol, delete=self._store.delete)

    def start(self) -> None:
        """Start MinIO, and create the bucket."""
        (self._folder / "data").mkdir(parents=True)
        self._process.start(self._folder)
        # Its health page says yes while real calls still fail.
        wait_until_up(self._process, self._creates_the_bucket)

    def stop(self) -> None:
        """End MinIO and the proxy."""
        self.proxy.close()
        self._process.close()
        self._store.close()
        self._port.release()

    def failure(self) -> str | None:
        """Tell of the death of MinIO, or of a bug in the proxy."""
        return self._process.failure() or self.proxy.breakdown or None

    def _creates_the_bucket(self) -> bool:
        try:
            self._store.create_bucket()
        except StoreError:
            return False
        return True


def s3_client(bucket: S3Bucket) -> "S3Store":
    """Import the SDK only now, since that is slow."""
    from tiercheck.stores.s3.store import S3Store

    return S3Store(bucket)
