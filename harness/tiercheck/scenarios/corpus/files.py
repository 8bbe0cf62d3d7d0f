"""Reads a user's folder of scenarios, and adds to it."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from tiercheck.errors import UsageError
from tiercheck.scenarios.file import format_scenario, read_scenario
from tiercheck.scenarios.steps import Scenario

MAX_FILES = 10_000  # of any kind, with the folders
MAX_FOLDER_BYTES = 64 * 1024 * 1024

# A run's evidence has these beside its scenarios.
_OTHER_SUFFIXES = (".history.json", ".stress.json")
_KEPT_NAME = re.compile(r"(\w+)\.[0-9a-f]{12}\.scenario\.json")


def read_folder(folder: Path) -> dict[Path, Scenario]:
    """Every scenario in and below a folder, or a `UsageError` that names the cause."""
    files = sorted(file for file in _files_below(folder) if _is_named_as_scenario(file))
    try:
        size_bytes = sum(file.stat().st_size for file in files)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from error
    if size_bytes > MAX_FOLDER_BYTES:
        raise UsageError(f"{folder} is over the limit of {MAX_FOLDER_BYTES} bytes for a corpus")
    if irregular := next((file for file in files if not file.is_file()), None):
        raise UsageError(f"{irregular} is not a regular file")
    return {file: read_scenario(file) for file in files}


def require_scenarios_in(folder: Path) -> dict[Path, Scenario]:
    """The same, for a folder that must not be empty."""
    if not (found := read_folder(folder)):
        raise UsageError(f"{folder} holds no scenario; their files end in .json")
    return found


def kept_name(name: str, scenario: Scenario) -> str:
    """The name of the file in which this property keeps the scenario."""
    return f"{name}.{_digest(scenario)}.scenario.json"


def property_of(file: Path) -> str | None:
    """The property whose search has kept this file, as its name says."""
    kept = _KEPT_NAME.fullmatch(file.name.lower())
    return kept[1] if kept else None


def prepare_to_keep(folder: Path) -> None:
    """Makes the folder before a search begins, so that no typing slip costs hours of it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise UsageError(f"cannot keep a corpus in {folder}: it is not a folder") from error
    except OSError as error:
        raise UsageError(f"cannot keep a corpus in {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"cannot keep a corpus in {folder}: it may not be written to")


def keep(folder: Path, name: str, scenarios: Iterable[Scenario]) -> int:
    """Adds those that the folder lacks, and counts them. It never changes or removes a file."""
    return sum(_add(folder / kept_name(name, scenario), scenario) for scenario in scenarios)


def keep_failure(folder: Path, scenario: Scenario) -> Path:
    """Adds a scenario that belongs to no property, and gives its file."""
    _add(file := folder / f"failure-{_digest(scenario)}.scenario.json", scenario)
    return file


def _digest(scenario: Scenario) -> str:
    return sha256(format_scenario(scenario).encode()).hexdigest()[:12]


def _add(file: Path, scenario: Scenario) -> bool:
    if os.path.lexists(file):
        return False
    # Another worker may be reading the folder, and must not meet half a file.
    unfinished = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        unfinished.write_text(format_scenario(scenario))
        unfinished.replace(file)
    except OSError as error:
        with suppress(OSError):
            unfinished.unlink()
        raise UsageError(f"cannot write {file}: {error.strerror}") from error
    return True


def _files_below(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read the folder {error.filename}: {error.strerror}") from error

    seen = 0
    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        if (seen := seen + len(folders) + len(files)) > MAX_FILES:
            raise UsageError(f"{folder} is over the limit of {MAX_FILES} files for a corpus")
        yield from (Path(parent, name) for name in files)


def _is_named_as_scenario(file: Path) -> bool:
    name = file.name.lower()
    return (
        name.endswith(".json") and not name.startswith(".") and not name.endswith(_OTHER_SUFFIXES)
    )
