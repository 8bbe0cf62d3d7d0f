"""The jars of an Apache Kafka release, and what they tell about it."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from tiercheck.errors import TargetUnavailable, UsageError
from tiercheck.infra.provision.cache import Progress, cache_folder
from tiercheck.infra.provision.java import Jdk, provision_jdk
from tiercheck.infra.provision.maven import Artifact, NoSuchArtifact, jars_are_cached, resolve_jars

# Those with published reports. Any other release that Maven has can be started too.
KAFKA_RELEASES = ("3.6.2", "3.9.2", "4.0.1", "4.2.2", "4.3.1", "4.4.0")
DEFAULT_KAFKA_RELEASE = max(KAFKA_RELEASES, key=Version)
OLDEST_KAFKA_RELEASE = "3.6.0"

_NUMBER = r"(?:0|[1-9][0-9]{0,3})"
RELEASE_PATTERN = rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}"


@dataclass(frozen=True)
class KafkaInstall:
    """One build of Kafka, and the JDK that runs it."""

    version: str
    jdk: Jdk
    jars: tuple[Path, ...]
    """The broker, LocalTieredStorage and a logger. The command-line tools are not among them."""

    def class_mentions(self, class_name: str, text: str) -> bool:
        """Whether the class exists and holds this name, descriptor or string among its constants.

        That tells what a build has more surely than its version, which a fork may choose freely.
        """
        entry = class_name.replace(".", "/") + ".class"
        for jar in (jar for jar in self.jars if "kafka" in jar.name):
            try:
                with zipfile.ZipFile(jar) as archive:
                    return text.encode() in archive.read(entry)
            except KeyError:
                continue
            except (OSError, zipfile.BadZipFile) as error:
                raise TargetUnavailable(f"cannot read {jar}: {error}") from error
        return False


def check_kafka_release(version: str) -> None:
    """Refuses what cannot be a release that tiers. Only Maven knows whether the others exist."""
    if not re.fullmatch(RELEASE_PATTERN, version):
        if version.upper().endswith("SNAPSHOT"):
            advice = "Maven has only releases, so name a build's folder in a target file's [kafka]"
        else:
            advice = f"give all three numbers, as in {DEFAULT_KAFKA_RELEASE}"
        raise UsageError(f"unknown Kafka release {version[:40]!r}; {advice}")
    refuse_if_too_old(version)


def refuse_if_too_old(release: str) -> None:
    """Raises `UsageError` for a release that has no tiered storage."""
    if Version(release) < Version(OLDEST_KAFKA_RELEASE):
        raise UsageError(
            f"Kafka {release} is too old to be started: tiered storage came in "
            f"{OLDEST_KAFKA_RELEASE}. A running cluster of it can be judged with --bootstrap"
        )


def uses_zookeeper(version: str) -> bool:
    """Whether `--target kafka` starts it with ZooKeeper, as most clusters of that release run."""
    return version.startswith("3.6.")


def provision_kafka(version: str, progress: Progress) -> KafkaInstall:
    """Fetches the release's jars and a JDK, unless the cache has them."""
    check_kafka_release(version)
    jdk = provision_jdk(progress)
    try:
        jars = resolve_jars(_label(version), _artifacts(version), jdk, progress)
    except NoSuchArtifact:
        raise UsageError(
            f"unknown Kafka release {version!r}: the Maven repository does not have it. "
            f"Among the releases are {', '.join(KAFKA_RELEASES)}"
        ) from None
    return KafkaInstall(version, jdk, tuple(jars))


def cached_kafka_releases() -> list[str]:
    """The releases that can start without a download, oldest first."""
    names = (entry.name for entry in cache_folder().glob("kafka-*"))
    found = {named[1] for name in names if (named := re.match(f"kafka-({RELEASE_PATTERN})-", name))}
    cached = (each for each in found if jars_are_cached(_label(each), _artifacts(each)))
    return sorted(cached, key=Version)


def _label(version: str) -> str:
    return f"Kafka {version}"


def _artifacts(version: str) -> list[Artifact]:
    # LocalTieredStorage is test code, which 4.4 moved to a jar of fixtures.
    classifier = "test-fixtures" if Version(version) >= Version("4.4") else "test"
    return [
        Artifact("org.apache.kafka", "kafka_2.13", version),
        Artifact("org.apache.kafka", "kafka-storage", version, classifier, exclusions=("*:*",)),
        # Kafka's dependencies bring no SLF4J binding, and without one the broker logs nothing.
        Artifact("org.slf4j", "slf4j-simple", "1.7.36"),
    ]
