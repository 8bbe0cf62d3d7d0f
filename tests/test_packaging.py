"""What users install is the wheel, not the checkout."""

import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from runner.support import Project

CHECKOUT = Path(__file__).parent.parent
SOURCE_ROOTS = ("harness", "reference", "suites")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    command = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, CHECKOUT]
    if find_spec("hatchling"):  # then nothing has to be downloaded
        command.append("--no-isolation")
    subprocess.run(command, check=True)
    (wheel,) = folder.iterdir()
    return wheel


def test_the_wheel_holds_every_source_and_data_file(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = {
        path.relative_to(CHECKOUT / root).as_posix()
        for root in SOURCE_ROOTS
        for path in (CHECKOUT / root).rglob("*")
        if path.suffix
        in (".py", ".toml", ".json", ".jsonl", ".java", ".go", ".sh", ".jinja", ".ini", ".typed")
    }
    assert packed == sources
    assert {Path(name).suffix for name in packed} >= {".toml", ".java", ".jinja", ".ini", ".typed"}


@pytest.mark.soak
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_judges_both_targets(request, tmp_path, source):
    package = request.getfixturevalue("wheel") if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
    programs = tmp_path / "venv/bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "--quiet", package], check=True)
    with Project(tmp_path) as project:
        for target in ("reference", "kafka"):
            arguments = ("run", f"--target={target}", "--only=OFF-05,LSO-03")
            command = project.start(programs / "tiercheck", *arguments)
            assert command.finish() == 0, command.output
    assert len(list(project.folder.glob("reports/runs/*/index.html"))) == 2
