"""The store `hdfs`: Hadoop's jars, and the launcher that makes a one-node HDFS of them."""

from contextlib import AbstractContextManager, closing
from pathlib import Path, PurePosixPath
from typing import ClassVar

from msgspec.structs import replace

from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.java import Jdk, compile_java, provision_jdk
from tiercheck.infra.provision.maven import Artifact, resolve_jars
from tiercheck.stores.backend import StoreBackend
from tiercheck.stores.base import ScannedStore
from tiercheck.stores.hdfs.folder import HdfsFolder
from tiercheck.stores.hdfs.server import HADOOP_VERSION, HdfsServer, hdfs_client

_LAUNCHER = Path(__file__).with_name("HdfsLauncher.java")
# Whoever loads the client brings SLF4J, and nothing here compresses.
_LEFT_OUT = ("org.slf4j:*", "org.xerial.snappy:*")
_CLIENT = [
    Artifact("org.apache.hadoop", f"hadoop-client-{part}", HADOOP_VERSION, exclusions=_LEFT_OUT)
    for part in ("api", "runtime")
]
_SERVER = [
    Artifact("org.apache.hadoop", "hadoop-client-minicluster", HADOOP_VERSION, exclusions=("*:*",)),
    Artifact("org.slf4j", "slf4j-simple", "1.7.36"),
]


class HdfsBackend(StoreBackend[HdfsFolder]):
    """A folder in HDFS."""

    name = sample_backend = "hdfs"
    label = "HDFS"
    place_type = HdfsFolder
    placeholders = address_placeholder, container_placeholder = ("hdfs.uri", "hdfs.root")
    sample_settings: ClassVar = {"storage.hdfs.uri": "${hdfs.uri}", "storage.root": "${hdfs.root}"}

    def provision(self, progress: Progress) -> None:
        """Fetch Hadoop's jars with Maven, and compile the launcher."""
        self._jdk = jdk = provision_jdk(progress)
        jars = self.sample_libraries(jdk, progress)
        jars += resolve_jars("Hadoop server", _SERVER, jdk, progress)
        self._jars = [compile_java(jdk, "HDFS launcher", [_LAUNCHER], jars, progress), *jars]

    def server(self, folder: Path, log: Path) -> HdfsServer:
        """Return a one-node HDFS."""
        return HdfsServer(self._jdk, self._jars, folder, log)

    def open(self, place: HdfsFolder) -> AbstractContextManager[ScannedStore]:
        """Return a client that speaks WebHDFS."""
        return closing(hdfs_client(place))

    def values(self, place: HdfsFolder, proxy_port: int | None) -> dict[str, str]:
        """Return the values of `${hdfs.*}`."""
        return {"hdfs.uri": place.uri, "hdfs.root": place.root}

    def within(self, place: HdfsFolder, key_prefix: str) -> HdfsFolder:
        """Return the subfolder of that name."""
        return replace(place, root=str(PurePosixPath(place.root, key_prefix)))

    def sample_libraries(self, jdk: Jdk, progress: Progress) -> list[Path]:
        """Return the jars of Hadoop's client."""
        return resolve_jars("Hadoop client", _CLIENT, jdk, progress)
