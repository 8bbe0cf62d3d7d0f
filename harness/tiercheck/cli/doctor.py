"""Say what is installed, what is missing and what to do about it.

Without a target it downloads nothing, and starts nothing but `java` and `mvn`.
"""

import argparse
import enum
import platform
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from tiercheck.infra.provision.cache import CACHE_VARIABLE, cache_folder, cache_is_writable
from tiercheck.infra.provision.java import CONDA_JDK, OLDEST_JAVA_MAJOR, Jdk, JdkSearch, find_jdk
from tiercheck.infra.provision.kafka import DEFAULT_KAFKA_RELEASE, cached_kafka_releases
from tiercheck.infra.provision.kfake import KFAKE_VERSION, find_kfake
from tiercheck.infra.provision.maven import find_maven, maven_version
from tiercheck.infra.provision.nisshi import NISSHI_VERSION, find_nisshi
from tiercheck.infra.provision.toxiproxy import TOXIPROXY_VERSION, find_toxiproxy
from tiercheck.runner.options import TARGET_FLAGS, TEAM_FLAGS, RunOptions, add_flags
from tiercheck.stores.kinds import BACKENDS


class _Status(enum.Enum):
    OK = "ok"
    MISSING = "missing"
    """Absent, but a run provisions it."""
    WARNING = "warning"
    BLOCKED = "blocked"


_STYLES = {
    _Status.OK: "green",
    _Status.MISSING: "yellow",
    _Status.WARNING: "yellow",
    _Status.BLOCKED: "bold red",
}


@dataclass(frozen=True)
class _Finding:
    subject: str
    status: _Status
    detail: str


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With --target or --bootstrap it tries each part of that target instead, and says which "
        "checks can run on it. Exits 2 if something is broken, and otherwise 0."
    )
    add_flags(parser.add_argument, names=(*TARGET_FLAGS, *TEAM_FLAGS))


def main(args: argparse.Namespace) -> int:
    options = RunOptions.from_arguments(args)
    if any(getattr(options, name) for name in (*TARGET_FLAGS, *TEAM_FLAGS)):
        from tiercheck.cli.doctor_of_targets import examine  # needs what may be missing

        return examine(options)
    search = find_jdk()
    releases = cached_kafka_releases()
    findings = [
        _Finding("Python", _Status.OK, platform.python_version()),
        _crc32c(),
        _librdkafka(),
        _jdk(search),
        _maven(search.jdk, is_needed=not releases),
        _cache(is_needed=not (search.jdk and releases)),
        _kafka(releases),
        *_stores(),
        _toxiproxy(),
        *_other_brokers(),
    ]
    blocked = [finding.subject for finding in findings if finding.status is _Status.BLOCKED]

    columns = Column(no_wrap=True), Column(no_wrap=True), Column(overflow="fold")
    table = Table.grid(*columns, padding=(0, 2))
    for finding in findings:
        status = Text(finding.status.value, _STYLES[finding.status])
        table.add_row(status, finding.subject, Text(finding.detail))
    console = Console(highlight=False)
    console.print(table)
    console.print(f"\nFix first: {', '.join(blocked)}." if blocked else "\nNothing blocks a run.")
    return 2 if blocked else 0


def _crc32c() -> _Finding:
    remedy = "run: pip install --force-reinstall --only-binary :all: google-crc32c"
    try:
        import google_crc32c  # Here, so that a broken installation is a finding.
    except ImportError as error:
        return _Finding("crc32c", _Status.BLOCKED, f"{error}; {remedy}")
    if google_crc32c.implementation != "c":
        return _Finding("crc32c", _Status.WARNING, f"pure Python, so checks will be slow; {remedy}")
    return _Finding("crc32c", _Status.OK, "native")


def _librdkafka() -> _Finding:
    try:
        import confluent_kafka  # Here, so that a broken installation is a finding.
    except ImportError as error:
        remedy = "run: pip install --force-reinstall confluent-kafka"
        return _Finding("librdkafka", _Status.BLOCKED, f"{error}; {remedy}")
    return _Finding("librdkafka", _Status.OK, confluent_kafka.libversion()[0])


def _jdk(search: JdkSearch) -> _Finding:
    if search.jdk:
        passed_over = "".join(f"; {reason}" for reason in search.rejected)
        return _Finding("JDK", _Status.OK, f"{search.jdk.major} in {search.jdk.home}{passed_over}")
    return _Finding(
        "JDK",
        _Status.MISSING,
        f"{search.complaint}; the first Kafka run installs {CONDA_JDK.label} from conda-forge "
        f"(240 MB), unless you put a JDK {OLDEST_JAVA_MAJOR} or later on PATH or in JAVA_HOME",
    )


def _maven(jdk: Jdk | None, *, is_needed: bool) -> _Finding:
    mvn = find_maven()
    if not mvn:
        detail = "not on PATH; a run that must fetch jars installs it from conda-forge"
        return _Finding("Maven", _Status.MISSING, detail)
    if not jdk:
        return _Finding("Maven", _Status.OK, f"{mvn}, untried for want of a JDK")
    if version := maven_version(mvn, jdk):
        return _Finding("Maven", _Status.OK, f"{version} at {mvn}")
    detail = f"{mvn} does not run, so no jars can be fetched; repair it or take it off PATH"
    return _Finding("Maven", _Status.BLOCKED if is_needed else _Status.WARNING, detail)


def _cache(*, is_needed: bool) -> _Finding:
    if cache_is_writable():
        return _Finding("Cache", _Status.OK, f"{cache_folder()} is writable")
    return _Finding(
        "Cache",
        _Status.BLOCKED if is_needed else _Status.WARNING,
        f"{cache_folder()} is not writable; set {CACHE_VARIABLE} to a folder that is",
    )


def _kafka(releases: list[str]) -> _Finding:
    cached = f"cached: {', '.join(releases)}" if releases else "no release is cached"
    if DEFAULT_KAFKA_RELEASE in releases:
        return _Finding("Kafka", _Status.OK, cached)
    advice = f"`tiercheck run --target kafka` fetches {DEFAULT_KAFKA_RELEASE} (45 MB)"
    return _Finding("Kafka", _Status.MISSING, f"{cached}; {advice}")


def _stores() -> Iterator[_Finding]:
    for backend in BACKENDS.values():
        if (found := backend.installation()) is not None:
            status = _Status.OK if found.is_present else _Status.MISSING
            yield _Finding(backend.label, status, found.detail)


def _toxiproxy() -> _Finding:
    if server := find_toxiproxy():
        return _Finding("Toxiproxy", _Status.OK, str(server))
    go = shutil.which("go") or "a Go from conda-forge"
    detail = f"no toxiproxy-server on PATH; --profile full builds {TOXIPROXY_VERSION} with {go}"
    return _Finding("Toxiproxy", _Status.MISSING, detail)


def _other_brokers() -> Iterator[_Finding]:
    for label, version, program, build in (
        ("kfake", KFAKE_VERSION, find_kfake(), "Go, in a minute"),
        ("Nisshi", NISSHI_VERSION, find_nisshi(), "Rust, in 10 minutes"),
    ):
        if program:
            yield _Finding(label, _Status.OK, f"cached: {version}")
        else:
            advice = f"`tiercheck run --target {label.lower()}` builds {version} with {build}"
            yield _Finding(label, _Status.MISSING, advice)
