"""Finds the install of the reference broker that `--upgrade-from` names."""

import io
import re
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from tiercheck.target_api import UsageError

_SOURCE_FOLDERS = ("harness", "reference")
_REVISION = re.compile(r"\w[\w./~^-]*", re.ASCII)
_LONGEST_CALL_S = 60
# Only the broker's public entry point is the same in every release. It ends with the harness.
_START = """
import os, runpy, sys, threading
sys.path[:0] = filter(None, sys.argv.pop(1).split(os.pathsep))
def watch():
    while os.read(0, 1):
        pass
    os._exit(1)
threading.Thread(target=watch, daemon=True).start()
runpy.run_module("tiercheck_reference", run_name="__main__")
"""


@dataclass(frozen=True)
class OlderInstall:
    """An interpreter that has the broker, or gets it from a checkout or from a commit."""

    python: Path = Path(sys.executable)
    checkout: Path | None = None
    archive: bytes = b""

    def command(self, work_folder: Path) -> list[str]:
        """The command that starts it, but for its properties file."""
        checkout = self.checkout
        if self.archive:
            with tarfile.open(fileobj=io.BytesIO(self.archive)) as files:
                files.extractall(checkout := work_folder / "older-source", filter="data")
        folders = [str(checkout / name) for name in _SOURCE_FOLDERS] if checkout else []
        return [str(self.python), "-I", "-c", _START, ":".join(folders)]


def find_older_install(name: str) -> OlderInstall:
    """Takes a checkout, a virtual environment, its Python, or a commit. Raises `UsageError`."""
    path = Path(name).expanduser().absolute()  # a resolved Python would leave its environment
    if name and (path / "reference" / "tiercheck_reference").is_dir():
        return OlderInstall(checkout=path)
    if (python := path / "bin" / "python" if path.is_dir() else path).is_file():
        if _output_of([python, "-I", "-m", "tiercheck_reference", "--version"]) is None:
            raise UsageError(f"--upgrade-from: {python} does not have the reference broker")
        return OlderInstall(python)
    clone = Path(__file__).parents[3]
    may_be_a_commit = _REVISION.fullmatch(name) and (clone / ".git").exists()
    export: list[str | Path] = ["git", "-C", clone, "archive", name, *_SOURCE_FOLDERS]
    if may_be_a_commit and (archive := _output_of(export)):
        return OlderInstall(archive=archive)
    raise UsageError(
        f"--upgrade-from: {name[:80]!r} is no install of the reference broker. Name a virtual "
        "environment that has it, a checkout, a commit of the clone that this one runs from, "
        'or "self"'
    )


def _output_of(command: list[str | Path]) -> bytes | None:
    try:
        return subprocess.run(
            command, capture_output=True, check=True, timeout=_LONGEST_CALL_S
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
