"""Puts JaCoCo's agent into a JVM, and reads from its data which branches were taken."""

import re
import shlex
import shutil
import subprocess
import tempfile
import zipfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tiercheck.infra.provision.java import compile_java
from tiercheck.infra.provision.maven import Artifact, resolve_jars

VERSION = "0.8.16"
SAVER_SOURCE = Path(__file__).with_name("java") / "CoverageSaver.java"
SAVER_MANIFEST = "Premain-Class: tiercheck.coverage.CoverageSaver\n"
REPORT_SECONDS = 600


class Line(NamedTuple):
    """A line of source that has branches. `class_name` is its top-level class, without package."""

    class_name: str
    method: str
    number: int
    branches: int
    missed: int


class Jacoco:
    """JaCoCo for these top-level classes and all that is nested in them."""

    def __init__(self, jdk, class_names):
        self._jdk, self._class_names = jdk, class_names
        wanted = [
            Artifact("org.jacoco", f"org.jacoco.{name}", VERSION, classifier, exclusions=("*:*",))
            for name, classifier in (("agent", "runtime"), ("cli", "nodeps"))
        ]
        self._agent, self._cli = resolve_jars(f"JaCoCo {VERSION}", wanted, jdk, print)

    def jvm_options(self, data_folder, scratch_folder):
        """The options, in a shell's quoting, with which a JVM keeps a file in `data_folder`."""
        compiled = compile_java(self._jdk, "coverage saver", [SAVER_SOURCE], [self._agent], print)
        saver = shutil.copyfile(compiled, scratch_folder / "saver.jar")
        with zipfile.ZipFile(saver, "a") as jar:
            jar.writestr("META-INF/MANIFEST.MF", SAVER_MANIFEST)
        includes = ":".join(f"{name}:{name}$*" for name in self._class_names)
        return shlex.join(
            [
                f"-javaagent:{self._agent}=output=none,includes={includes}",
                f"-javaagent:{saver}={data_folder.absolute()}",
            ]
        )

    def lines(self, jars, data_files):
        """Every line with branches, where one counts as taken if any of the files has it."""
        with tempfile.TemporaryDirectory(prefix="tiercheck-coverage-") as scratch:
            classes, report = Path(scratch, "classes"), Path(scratch, "report.xml")
            self._extract(jars, classes)
            command = [self._jdk.java, "-XX:TieredStopAtLevel=1", "-jar", self._cli, "report"]
            command += [*data_files, "--classfiles", classes, "--xml", report, "--quiet"]
            subprocess.run(command, check=True, timeout=REPORT_SECONDS)
            return lines_of_report(report.read_text(encoding="utf-8"))

    def _extract(self, jars, folder):
        absent = set(self._class_names)
        for jar in jars:
            with zipfile.ZipFile(jar) as archive:
                for entry in archive.namelist():
                    top_level = re.sub(r"(\$.*)?\.class$", "", entry).replace("/", ".")
                    if top_level in self._class_names:
                        archive.extract(entry, folder)
                        absent.discard(top_level)
        if absent:
            raise SystemExit(f"the jars lack {', '.join(sorted(absent))}")


def lines_of_report(xml):
    """The lines with branches in JaCoCo's XML report, each with the method that it belongs to."""
    report = ElementTree.fromstring(xml)
    return [
        line
        for package in report.iter("package")
        for source in package.iter("sourcefile")
        for line in _lines_of_source(package, source)
    ]


def _lines_of_source(package, source):
    # The report gives only a method's first line and its number of branches. A lambda or an
    # anonymous class lies within another method, which resumes once those branches are used up.
    unassigned = Counter()
    for owner in package.iterfind(f"class[@sourcefilename='{source.get('name')}']"):
        for method in owner.iter("method"):
            for counter in method.iterfind("counter[@type='BRANCH']"):
                start = int(method.get("line")), _method_name(owner, method)
                unassigned[start] += int(counter.get("missed")) + int(counter.get("covered"))
    for line in source.iter("line"):
        number, missed = int(line.get("nr")), int(line.get("mb"))
        left = branches = missed + int(line.get("cb"))
        while left:
            start = max(start for start in +unassigned if start[0] <= number)
            taken = min(left, unassigned[start])
            unassigned[start] -= taken
            left -= taken
        if branches:
            yield Line(source.get("name").removesuffix(".java"), start[1], number, branches, missed)


def _method_name(owner, method):
    nested = [name for name in owner.get("name").split("$")[1:] if not name.isdigit()]
    return ".".join([*nested, re.sub(r"lambda\$(.*)\$\d+", r"\1", method.get("name"))])
