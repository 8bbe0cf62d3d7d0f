"""Resolves Maven artifacts, with their runtime dependencies, into a cached folder of jars."""

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from tiercheck.errors import TargetUnavailable
from tiercheck.infra.provision.cache import CacheEntry, Progress, Workspace
from tiercheck.infra.provision.conda import CondaPackage
from tiercheck.infra.provision.java import Jdk
from tiercheck.infra.provision.tools import ask_tool, run_tool
from tiercheck.infra.provision.trust_store import write_system_trust_store

# Its one dependency is a JDK, and we bring our own.
CONDA_MAVEN = CondaPackage(
    "Maven", "maven 3.*", remedy="install Maven and put mvn on PATH", with_dependencies=False
)

_ARGUMENTS = (
    "--batch-mode",
    "--strict-checksums",
    # Also makes Maven retry what it has noted as missing in a *.lastUpdated file.
    "--update-snapshots",
    # Maven's own patience with a silent server is 30 minutes.
    "-Daether.connector.requestTimeout=60000",
    "-Dmaven.wagon.rto=60000",
    "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
    "-DincludeScope=runtime",
    # Two groups may each have an artifact of one name, such as `annotations`.
    "-Dmdep.prependGroupId=true",
)


class NoSuchArtifact(TargetUnavailable):
    """The repository answered, and does not have the first of the wanted artifacts."""


@dataclass(frozen=True)
class Artifact:
    group: str
    name: str
    version: str
    classifier: str | None = None
    exclusions: tuple[str, ...] = ()
    """Dependencies to leave out, each as GROUP:NAME. Either part may be `*`."""


def find_maven() -> Path | None:
    """`mvn` from PATH or the cache. Downloads nothing."""
    return CONDA_MAVEN.find_program("mvn")


def maven_version(mvn: Path, jdk: Jdk) -> str | None:
    """None if this Maven does not run."""
    environment = {**os.environ, "JAVA_HOME": str(jdk.home)}
    answer = ask_tool([mvn, "--batch-mode", "--version"], environment)
    version = answer and re.search(r"Apache Maven ([\w.-]+)", answer.stdout)
    return version[1] if version else None


def jars_are_cached(name: str, artifacts: Sequence[Artifact]) -> bool:
    return CacheEntry(name, _pom(artifacts)).find() is not None


def resolve_jars(
    name: str, artifacts: Sequence[Artifact], jdk: Jdk, progress: Progress
) -> list[Path]:
    """The jars, sorted and alone in one folder. `name` is shown to the user."""
    pom, downloads = _pom(artifacts), count(1)

    def on_line(line: str) -> None:
        if download := re.search(r"Downloaded from .*?: \S+/([\w.+-]+) \(", line):
            files = "1 file" if (so_far := next(downloads)) == 1 else f"{so_far} files"
            progress(f"{name}: downloaded {files}, latest {download[1]}")

    def build(workspace: Workspace) -> None:
        mvn = find_maven() or CONDA_MAVEN.provision(progress) / "bin" / "mvn"
        (workspace.scratch / "pom.xml").write_text(pom, encoding="utf-8")
        # Stops Maven's search for a project around the cache, whose options it would adopt.
        (workspace.scratch / ".mvn").mkdir()

        progress(f"{name}: resolving jars with Maven")
        if _copy_jars([mvn], artifacts[0], jdk, workspace, on_line) is None:
            return
        # Maven trusts whatever its local repository already holds, half-written files included.
        # That repository is the user's, so go round it and do not repair it.
        progress(f"{name}: trying again with an empty Maven repository")
        shutil.rmtree(workspace.content)
        workspace.content.mkdir()
        empty_repository = f"-Dmaven.repo.local={workspace.scratch / 'repository'}"
        if cause := _copy_jars([mvn, empty_repository], artifacts[0], jdk, workspace, on_line):
            raise TargetUnavailable(
                f"Maven cannot fetch {name}: {cause}; check the network, and any mirror or proxy "
                f"in Maven's settings.xml (details in {workspace.log})"
            )

    return sorted(CacheEntry(name, pom).ensure(build, progress).glob("*.jar"))


def _copy_jars(
    mvn: Sequence[str | Path],
    main: Artifact,
    jdk: Jdk,
    workspace: Workspace,
    on_line: Callable[[str], None],
) -> str | None:
    """Fills the content folder, or returns the cause of failure."""
    result = run_tool(
        [*mvn, *_ARGUMENTS, f"-DoutputDirectory={workspace.content}"],
        workspace,
        environment={"JAVA_HOME": str(jdk.home), "MAVEN_OPTS": _jvm_options(jdk, workspace)},
        on_line=on_line,
    )
    if result.exit_code != 0:
        if f"Could not find artifact {main.group}:{main.name}:jar:{main.version} " in result.output:
            raise NoSuchArtifact(f"the Maven repository has no {main.name} {main.version}")
        return result.cause
    jars = sorted(workspace.content.glob("*.jar"))
    if not jars:
        return "it delivered no jars"
    return next((f"{jar.name} is damaged" for jar in jars if not _is_intact(jar)), None)


def _jvm_options(jdk: Jdk, workspace: Workspace) -> str:
    # A killed JVM must leave nothing outside the scratch folder. Paths are relative to that
    # folder, because `mvn` splits these options at every space.
    options = ["-XX:-UsePerfData", "-Djava.io.tmpdir=.", "-XX:TieredStopAtLevel=1"]
    # Without this, a JDK of ours fails behind a company's TLS proxy or mirror.
    if jdk.is_provisioned and write_system_trust_store(workspace.scratch / "trusted.jks"):
        options.append("-Djavax.net.ssl.trustStore=trusted.jks")
    # The user's own come last, and so win.
    return " ".join([*options, os.environ.get("MAVEN_OPTS", "")])


def _is_intact(jar: Path) -> bool:
    try:
        with zipfile.ZipFile(jar) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError):
        return False


def _pom(artifacts: Sequence[Artifact]) -> str:
    project = Element("project")
    _add_fields(project, modelVersion="4.0.0", groupId="tiercheck", artifactId="jars", version="1")
    dependencies = SubElement(project, "dependencies")
    for artifact in artifacts:
        dependency = SubElement(dependencies, "dependency")
        _add_fields(
            dependency,
            groupId=artifact.group,
            artifactId=artifact.name,
            version=artifact.version,
            classifier=artifact.classifier,
        )
        exclusions = SubElement(dependency, "exclusions")
        for exclusion in artifact.exclusions:
            group, name = exclusion.split(":")
            _add_fields(SubElement(exclusions, "exclusion"), groupId=group, artifactId=name)
    return tostring(project, encoding="unicode")


def _add_fields(parent: Element, **fields: str | None) -> None:
    for tag, text in fields.items():
        if text is not None:
            SubElement(parent, tag).text = text
