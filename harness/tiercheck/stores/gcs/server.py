"""A fake-gcs-server on loopback with one bucket."""

import secrets
from pathlib import Path

from tiercheck.config.secret import Secret
from tiercheck.infra.process import LOOPBACK
from tiercheck.infra.provision.fake_gcs import FAKE_GCS_VERSION
from tiercheck.stores.emulator import Emulator
from tiercheck.stores.gcs.bucket import GcsBucket
from tiercheck.stores.gcs.protocol import GcsProtocol
from tiercheck.stores.plain_request import request

# In memory, since its files would limit each part of a key to 255 bytes, as the service does not.
_OPTIONS = ("-scheme", "http", "-backend", "memory", "-log-level", "warn")


class FakeGcsServer(Emulator[GcsBucket]):
    """It lets everyone in. Its token only shows whether a plugin keeps a secret."""

    description = (
        f"fake-gcs-server {FAKE_GCS_VERSION}, an emulator of Google Cloud Storage, on loopback"
    )

    def __init__(self, program: Path, folder: Path, log: Path) -> None:
        super().__init__(folder)
        token = Secret(secrets.token_hex(20))
        self.place = GcsBucket(self._url, "tiercheck", token, key_prefix="tiered/")
        address = ("-host", LOOPBACK, "-port", str(self._port.number), "-public-host", LOOPBACK)
        self._prepare("fake-gcs-server", (program, *_OPTIONS, *address), {}, log, GcsProtocol())

    def _create_container(self) -> None:
        create_bucket(self.place)


def create_bucket(bucket: GcsBucket) -> None:
    """Create it in an emulator, unless it exists."""
    url = f"{bucket.endpoint_url}/storage/v1/b"
    request("create a bucket", "POST", url, json={"name": bucket.name})
