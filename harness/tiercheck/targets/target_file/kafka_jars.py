"""Finds the jars of a Kafka folder: an unpacked release or build, or a Gradle checkout."""

import re
from pathlib import Path
from typing import NamedTuple

from tiercheck.errors import UsageError

_SERVER_JAR = re.compile(r"kafka_(?P<scala>2\.\d+)-(?P<version>\d[\w.+-]*)\.jar")
_MODULE_JAR = re.compile(r"kafka[a-z-]*-(?P<version>\d[\w.+-]*)\.jar")
# What a build leaves beside a module's jar, and a broker does not run with.
_NOT_FOR_RUNNING = re.compile(r"-(tests?|test-fixtures|src|sources|scaladoc|javadoc)\.jar$")
_BUILD_ADVICE = "run `./gradlew jar` there"


class KafkaJars(NamedTuple):
    """A broker's class path, and the version that its jars carry."""

    version: str
    jars: list[Path]


def find_kafka_jars(home: Path) -> KafkaJars:
    """Raises `UsageError` unless the folder holds exactly one build of the broker."""
    if not home.is_dir():
        raise UsageError(f"kafka.home is no Kafka folder: {home} is no folder")
    released = sorted((home / "libs").glob("*.jar"))
    if servers := _servers_among(released):
        return KafkaJars(_only_version(servers, "remove all but one"), released)
    if (home / "core/build").is_dir() or (home / "build.gradle").is_file():
        return _of_checkout(home, released)
    raise UsageError(
        f"kafka.home is no Kafka folder: {home} has neither libs/kafka_*.jar, as a release has, "
        "nor build.gradle, as a checkout has"
    )


def _of_checkout(home: Path, further: list[Path]) -> KafkaJars:
    """The jars that bin/kafka-run-class.sh finds for the broker, without those of the tools."""
    stated = _gradle_properties(home)
    servers = _servers_among(sorted(home.glob("core/build/libs/*.jar")))
    if not servers:
        raise _not_built(home, "core/build/libs/kafka_*.jar")
    # Gradle leaves the jars of the branches that were built before.
    for part, wanted in (
        ("version", stated.get("version")),
        ("scala", stated.get("scalaVersion", "").rpartition(".")[0]),
    ):
        servers = {jar: name for jar, name in servers.items() if name[part] == wanted} or servers
    version = _only_version(servers, "run `./gradlew clean jar` there")
    ((server, name),) = servers.items()

    folders = sorted(home.glob(f"core/build/dependant-libs-{name['scala']}*"))
    current = [each for each in folders if each.name.endswith(f"-{stated.get('scalaVersion')}")]
    copied = [jar for each in current or folders for jar in sorted(each.glob("*.jar"))]
    if not copied:
        raise _not_built(home, f"jars in core/build/dependant-libs-{name['scala']}*")
    clients = home / f"clients/build/libs/kafka-clients-{version}.jar"
    if not clients.is_file():
        raise _not_built(home, str(clients.relative_to(home)))
    others = (*copied, *_logging_of_tools(home, copied))
    return KafkaJars(version, [server, clients, *_without_stale(others, version), *further])


def _servers_among(jars: list[Path]) -> dict[Path, re.Match[str]]:
    runnable = (jar for jar in jars if not _NOT_FOR_RUNNING.search(jar.name))
    return {jar: name for jar in runnable if (name := _SERVER_JAR.fullmatch(jar.name))}


def _only_version(servers: dict[Path, re.Match[str]], advice: str) -> str:
    if len(servers) > 1:
        names = ", ".join(jar.name for jar in servers)
        raise UsageError(f"kafka.home holds several builds of the broker ({names}); {advice}")
    return next(iter(servers.values()))["version"]


def _gradle_properties(home: Path) -> dict[str, str]:
    try:
        text = (home / "gradle.properties").read_text(encoding="latin-1")
    except OSError:
        return {}
    return dict(re.findall(r"(?m)^\s*(\w+)\s*=\s*(\S+)", text))


def _logging_of_tools(home: Path, copied: list[Path]) -> list[Path]:
    """Some releases copy SLF4J's binding only for the tools, and without it nothing is logged."""
    names = {jar.name for jar in copied}
    jars = sorted(home.glob("tools/build/dependant-libs-*/*.jar"))
    return [
        jar for jar in jars if re.match("slf4j|reload4j|log4j", jar.name) and jar.name not in names
    ]


def _without_stale(jars: tuple[Path, ...], version: str) -> list[Path]:
    """Leaves out a module of another version if this version of it is there too."""
    names = {jar.name for jar in jars}

    def is_stale(jar: Path) -> bool:
        module = _MODULE_JAR.fullmatch(jar.name)
        if module is None or module["version"] == version:
            return False
        return f"{jar.name[: module.start('version')]}{version}.jar" in names

    return [jar for jar in jars if not is_stale(jar)]


def _not_built(home: Path, missing: str) -> UsageError:
    return UsageError(
        f"kafka.home is a checkout that is not built: {home} has no {missing}; {_BUILD_ADVICE}"
    )
