"""A run's folder: claiming it, writing the report into it, and reading one back.

One command at a time holds a folder. It removes only the files that `own_files` lists as an earlier
run's, and refuses a folder in which any other stands where its outputs go.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from tiercheck.config.user_files import read_text
from tiercheck.errors import HarnessError, UsageError
from tiercheck.own_files import MARKER, Listing, listed_name, note_output, read_marker
from tiercheck.report.document import parse_json, render_json, render_schema
from tiercheck.report.folder_lock import FolderLock
from tiercheck.report.model import Report
from tiercheck.report.views.junit import render_junit
from tiercheck.report.views.page import render_page
from tiercheck.report.views.summary import render_summary

MAX_REPORT_BYTES = 64 * 1024 * 1024
SET_ASIDE = ".earlier"

_RUNS_FOLDER = Path("reports", "runs")
_FILES = (
    *("report.json", "report.schema.json", "junit.xml", "index.html", "summary.md"),
    *("certificate.json", "certificate.html", "allure.html", "audit.json", "orphans.txt"),
)
_FOLDERS = ("evidence", "allure-results")
# allure-pytest draws these names as it writes, so they cannot be noted beforehand.
_ALLURE_FILE = re.compile(
    r"allure-results/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"-(result\.json|container\.json|attachment\.\w+)(\.tmp)?"
)


class RunFolder:
    """`out`, or else a new folder named after the target and the time, held and made ready."""

    def __init__(self, out: Path | None, name: str) -> None:
        wanted = _expanded(out or _RUNS_FOLDER)
        self._existing_parent = next(p for p in (wanted, *wanted.parents) if os.path.lexists(p))
        self.path = wanted if out else _new_folder(wanted, name)
        self._lock = prepare_folder(self.path)

    def write(self, report: Report, further: Callable[[], Mapping[str, str]] = dict) -> None:
        """Writes the report, and gives the folder up."""
        with self._lock:
            if not self._lock.is_in_place():  # what has its name now may be another run's
                raise HarnessError(
                    f"cannot write the report to {self.path}: it was removed during the run"
                )
            write_report(report, self.path, further)

    def write_files(self, files: Mapping[str, str]) -> None:
        """Writes these files in place of a report, and gives the folder up."""
        with self._lock:
            try:
                for name, text in files.items():
                    add_output(self.path / name, text)
            except OSError as error:
                raise HarnessError(f"cannot write to {self.path}: {error.strerror}") from error

    def discard_if_unused(self) -> bool:
        """Gives the folder up, and removes what the run made. False if there is evidence."""
        with self._lock:
            if not self._lock.is_in_place():
                return True
            try:
                (self.path / "evidence").rmdir()
            except OSError:
                return False
            if any(_set_aside(self.path)):
                return True  # the marker stays, since it lists them
            with suppress(OSError):  # what holds anything else stays
                (self.path / MARKER).unlink()
                for path in (self.path, *self.path.parents):
                    if path == self._existing_parent:
                        break
                    path.rmdir()
            return True


def prepare_folder(path: Path) -> FolderLock:
    """Locks the folder and makes it ready. Of what it holds, only an earlier run's outputs go."""
    try:
        if path.exists() and not path.is_dir():
            raise UsageError(f"cannot write the report to {path}: it is not a folder")
        path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as unless_ready:
            lock = unless_ready.enter_context(FolderLock(path))
            _clear(path)
            unless_ready.pop_all()
        return lock
    except OSError as error:
        raise UsageError(f"cannot write the report to {path}: {error.strerror or error}") from error


def set_report_aside(out: Path) -> list[Path]:
    """So that no earlier report passes for that of a run that is refused, or dies, as it begins.

    It returns the files under their new names. The next report replaces them. A folder that
    another run holds is left alone, and so is any file that is not known to be a run's.
    """
    renamed = []
    with suppress(OSError, ValueError, UsageError), FolderLock(folder := _expanded(out)):
        for path in _own_files(folder):
            if SET_ASIDE not in path.name and not path.is_relative_to(folder / "evidence"):
                renamed.append(path.rename(note_output(_name_aside(path))))
    return renamed


def write_report(
    report: Report, folder: Path, further: Callable[[], Mapping[str, str]] = dict
) -> None:
    """`further` gives more files by name, once the report's own are there."""
    try:
        add_output(folder / "report.json", render_json(report))
        add_output(folder / "report.schema.json", render_schema())
        add_output(folder / "junit.xml", render_junit(report))
        add_output(folder / "index.html", render_page(report))
        add_output(folder / "summary.md", render_summary(report))
        with suppress(FileNotFoundError, ValueError):
            for path in set(_set_aside(folder)).intersection(_own_files(folder)):
                path.unlink()
        for name, text in further().items():
            add_output(folder / name, text)
        with suppress(FileNotFoundError, ValueError):  # without its marker, nothing there is ours
            names = frozenset(listed_name(path, folder) for path in _own_files(folder))
            write_atomically(folder / MARKER, Listing(names).encoded())
    except OSError as error:
        reason = error.strerror or error
        raise HarnessError(f"cannot write the report to {folder}: {reason}") from error


def add_output(path: Path, text: str) -> None:
    """Under one of a run's own names, the next run in that folder replaces the file too."""
    if path.name in _FILES and path.with_name(MARKER).exists():
        note_output(path)
    write_atomically(path, text)


def read_report(path: Path) -> Report:
    """Reads a `report.json`, or the one in a run's folder."""
    path = report_file(path)
    text = read_text(path, max_bytes=MAX_REPORT_BYTES, what="a report")
    return parse_json(text.encode(), origin=str(path))


def report_file(path: Path) -> Path:
    return path / "report.json" if os.path.isdir(path) else path  # noqa: PTH112 (never raises)


def as_typed(folder: Path) -> Path:
    """For a command in the report, which should not name more of this machine than it must."""
    here = Path.cwd()
    return folder.relative_to(here) if folder.is_relative_to(here) else folder


def _expanded(folder: Path) -> Path:
    try:
        return folder.expanduser().absolute()
    except (OSError, RuntimeError) as error:  # a deleted current folder, or an unknown user
        raise UsageError(f"cannot write the report to {folder}: {error}") from error


def _new_folder(parent: Path, target_name: str) -> Path:
    # The user names a target, with any characters and at any length.
    stem = re.sub(r"[^\w.]+", "-", target_name, flags=re.ASCII)[:60].strip("-.") or "run"
    name = f"{stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    for serial in count(1):
        folder = parent / (name if serial == 1 else f"{name}-{serial}")
        try:
            folder.mkdir(parents=True)  # claims it, against a run begun in the same second
        except FileExistsError:
            if folder.exists():
                continue
        except OSError:
            pass  # `prepare_folder` says why
        break
    return folder


def _name_aside(path: Path) -> Path:
    """A free name, which no CI server's pattern for reports matches."""
    names = (f"{path.name}{SET_ASIDE}{f'-{n}' if n > 1 else ''}" for n in count(1))
    return next(free for free in map(path.with_name, names) if not os.path.lexists(free))


def _clear(folder: Path) -> None:
    links = [name for name in (MARKER, *_FILES, *_FOLDERS) if (folder / name).is_symlink()]
    try:
        own = _own_files(folder)
    except FileNotFoundError:
        own = []
    except ValueError:
        own, links = [], [MARKER]
    others = sorted(listed_name(path, folder) for path in set(_outputs(folder)).difference(own))
    if foreign := links or others:
        raise UsageError(
            f"cannot write the report to {folder}: it would replace {foreign[0]}, which is not"
            " known to be from a tiercheck run; move that or choose another --out"
        )
    kept = set(_set_aside(folder)).intersection(own)  # the run may yet be refused
    for path in set(own) - kept:  # before the marker, which lists what a kill leaves of them
        path.unlink()
    for name in _FOLDERS:
        for emptied, _, _ in os.walk(folder / name, topdown=False):
            Path(emptied).rmdir()
    lines = (Listing(files=None), Listing(frozenset(path.name for path in kept)))
    write_atomically(folder / MARKER, "\n".join(line.encoded() for line in lines))
    (folder / "evidence").mkdir()


def _own_files(folder: Path) -> list[Path]:
    """The marker only confirms what is found here, so it can name nothing outside the folder."""
    listed, has_finished = read_marker(folder)
    return [
        path
        for path in (*_outputs(folder), *_set_aside(folder))
        if (name := listed_name(path, folder)) in listed
        or (not has_finished and _ALLURE_FILE.fullmatch(name))
    ]


def _set_aside(folder: Path) -> Iterator[Path]:
    for name in _FILES:
        yield from folder.glob(f"{name}{SET_ASIDE}*")


def _outputs(folder: Path) -> Iterator[Path]:
    """Every file under the names that a run writes to."""
    for name in (*_FILES, *_FOLDERS):
        top = folder / name
        for path in (top,) if top.is_symlink() else (top, *top.rglob("*")):
            if path.is_symlink() or (path.exists() and not path.is_dir()):
                yield path


def write_atomically(path: Path, text: str) -> None:
    # One fixed name, so that the next run reuses what a kill leaves behind.
    draft = path.with_name(f"{MARKER}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
