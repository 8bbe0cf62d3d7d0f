"""A run that cannot begin says why in a line, exits 2 and leaves nothing behind."""

import sys
import tempfile

import pytest

from tiercheck.cli.main import main
from tiercheck.infra.provision import conda
from tiercheck_reference.targets import reference


@pytest.fixture
def refusal(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(tempfile, "tempdir", str(project.temporary))

    def refusal(*arguments):
        assert main(["run", *arguments]) == 2
        assert list(project.temporary.iterdir()) == []
        return capsys.readouterr().err

    return refusal


@pytest.fixture
def no_java(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.root / "nothing"))
    monkeypatch.setenv("TIERCHECK_CACHE", str(project.root / "cache"))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr(conda, "_INSTALLER", (sys.executable, "-c", "raise SystemExit('no room')"))


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--target=kafak", "sim, variant, or give a .toml file"),
        ("--target=", "unknown target ''"),
        ("--target=kafka:9.9", "unknown Kafka release '9.9'"),
        ("--target=kafka:", "unknown Kafka release ''"),
        ("--target=reference:9", "unknown version of the reference '9'"),
        ("--only=OFF-99", "unknown requirement 'OFF-99'"),
        ("--only=OF", "unknown area 'OF'"),
        ("--only=,", "--only names nothing"),
        ("--store=tape", "unknown store 'tape'"),
        ("--mutant=nope", "mutant"),
        ("--out=~no-such-user/out", "cannot write the report to ~no-such-user/out"),
    ],
)
def test_an_unknown_name(project, refusal, argument, cause):
    (line,) = refusal(argument).splitlines()
    assert cause in line
    assert list(project.folder.iterdir()) == []


@pytest.mark.parametrize("arguments", [["--out=reports"], ["--out=reports/below"], []])
def test_a_file_in_the_way_of_the_report(project, refusal, arguments):
    file = project.write("reports", "mine")
    (line,) = refusal(*arguments).splitlines()
    assert f"cannot write the report to {file}" in line
    assert file.read_text() == "mine"


@pytest.mark.usefixtures("no_java")
@pytest.mark.parametrize("arguments", [[], ["--out=mine"], ["--out=mine/new/folders"]])
def test_a_java_that_cannot_be_provisioned(project, refusal, arguments):
    (project.folder / "mine").mkdir()
    (line,) = refusal("--target=kafka", *arguments).splitlines()
    assert "no Java was found; cannot install OpenJDK" in line
    assert list(project.folder.rglob("*")) == [project.folder / "mine"]


def test_a_broker_that_cannot_start_leaves_its_log(project, refusal, monkeypatch):
    command = [sys.executable, "-c", "raise SystemExit('no room')"]
    monkeypatch.setattr(reference.ReferenceTarget, "_launcher", lambda *_: command)
    assert refusal(f"--out={project.out}").splitlines() == [
        "tiercheck: the reference broker exited with status 1",
        "no room",
        f"Its log is in {project.out / 'evidence'}",
    ]
    assert (project.out / "evidence/broker.log").read_text() == "no room\n"
