"""The store `gcs`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

from msgspec.structs import replace

from tiercheck.config.secret import Secret
from tiercheck.infra.process import LOOPBACK
from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.fake_gcs import find_fake_gcs, provision_fake_gcs
from tiercheck.stores.backend import Installation, StoreBackend
from tiercheck.stores.base import ScannedStore
from tiercheck.stores.gcs.bucket import GcsBucket
from tiercheck.stores.gcs.protocol import GcsProtocol
from tiercheck.stores.gcs.server import FakeGcsServer, create_bucket

GCS_PROJECT = "tiercheck"


class GcsBackend(StoreBackend[GcsBucket]):
    """A bucket. The one that tiercheck starts is a fake-gcs-server's, behind a faulty proxy."""

    name = sample_backend = "gcs"
    label = "fake-gcs-server"
    place_type = GcsBucket
    placeholders = tuple(
        f"gcs.{part}" for part in ("endpoint", "bucket", "prefix", "project", "access_token")
    )
    address_placeholder, container_placeholder = placeholders[:2]
    keys_are_paths = False
    permission_to_list = "storage.objects.list"
    permission_to_read = "storage.objects.get"
    # Aiven's plugin and the reference take the same names.
    sample_settings: ClassVar = {
        "key.prefix": "${gcs.prefix}",
        "storage.gcs.endpoint.url": "${gcs.endpoint}",
        "storage.gcs.bucket.name": "${gcs.bucket}",
        "storage.gcs.credentials.json": '{"access_token": "${gcs.access_token}"}',
    }

    def provision(self, progress: Progress) -> None:
        """Find fake-gcs-server, or build it with Go."""
        self._program = provision_fake_gcs(progress)

    def installation(self) -> Installation:
        """Say where fake-gcs-server is, or what builds it."""
        found = find_fake_gcs()
        return Installation(found is not None, str(found or "--store gcs builds it with Go"))

    def server(self, folder: Path, log: Path) -> FakeGcsServer:
        """Return a fake-gcs-server with one bucket."""
        return FakeGcsServer(self._program, folder, log)

    def open(self, place: GcsBucket) -> AbstractContextManager[ScannedStore]:
        """Return a client for any bucket, ours or not."""
        from tiercheck.stores.gcs.store import GcsStore  # obstore is slow to import

        return nullcontext(GcsStore(place))

    def values(self, place: GcsBucket, proxy_port: int | None) -> dict[str, str]:
        """Return the values of `${gcs.*}`."""
        return {
            "gcs.endpoint": f"http://{LOOPBACK}:{proxy_port or self.protocol(place)[1]}",
            "gcs.bucket": place.name,
            "gcs.prefix": place.key_prefix,
            "gcs.project": GCS_PROJECT,
            "gcs.access_token": place.access_token.revealed if place.access_token else "",
        }

    def protocol(self, place: GcsBucket) -> tuple[GcsProtocol, int]:
        """Return the service's API, and the port of the bucket's server."""
        return GcsProtocol(), urlsplit(place.endpoint_url).port or 0

    def within(self, place: GcsBucket, key_prefix: str) -> GcsBucket:
        """Return the same bucket with that prefix in place of its own."""
        return replace(place, key_prefix=key_prefix)

    def new_place(self, place: GcsBucket, name: str) -> GcsBucket:
        """Create a bucket of that name, since a plugin need not take a key prefix."""
        create_bucket(bucket := replace(place, name=name, key_prefix=""))
        return bucket

    def secrets(self, place: GcsBucket) -> list[Secret]:
        """Return the token or the service account's key."""
        return list(filter(None, (place.access_token, place.service_account_key)))
