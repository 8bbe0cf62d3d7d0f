"""The files that a certificate covers: listing their digests, and comparing them later."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tiercheck.certify.certificate import Certificate
from tiercheck.certify.class_path import sha256_of
from tiercheck.certify.matrix_certificate import MatrixCertificate
from tiercheck.certify.unsealed_page import pages_of
from tiercheck.own_files import MARKER, listed_name

DOCUMENT, PAGE = "certificate.json", "certificate.html"

_FILES = ("report.json", "report.schema.json", "junit.xml", "index.html", "summary.md")
_LOGS = "evidence"
_FOLDERS = (_LOGS, "allure-results")


@dataclass
class EvidenceChanges:
    """Names relative to the certificate's folder."""

    unchanged: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)  # to a folder that the certificate covers
    removed: list[str] = field(default_factory=list)  # from a folder that is otherwise whole
    absent: list[str] = field(default_factory=list)  # as when only the certificate is published
    uncovered: list[str] = field(default_factory=list)


def digests_in(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file of the run, but for the certificate and its page."""
    files = (*(folder / name for name in _FILES), *_below(folder, _FOLDERS))
    return {listed_name(path, folder): sha256_of(path) for path in files if path.is_file()}


def compare(certificate: Certificate, path: Path) -> EvidenceChanges:
    """`path` is the certificate's. It may be published without its logs, but not with some."""
    found, folder, listed = EvidenceChanges(), path.parent, certificate.evidence
    is_whole = (folder / _LOGS).is_dir()
    for name in dict.fromkeys((*listed, PAGE)):
        if not os.path.lexists(folder / name):
            (found.removed if is_whole else found.absent).append(name)
        else:
            is_unchanged = _is_as_issued(certificate, folder, name)
            (found.unchanged if is_unchanged else found.changed).append(name)
    covered = {name.partition("/")[0] for name in (*listed, PAGE)}
    for each in _below(folder, tuple(name for name in _FOLDERS if name in (*covered, _LOGS))):
        if (name := listed_name(each, folder)) not in listed and not each.is_dir():
            # A file manager leaves hidden files wherever it has looked.
            (found.uncovered if each.name.startswith(".") else found.added).append(name)
    # Without the logs it may be anyone's folder, where only a run's own names can mislead.
    others = {each.name for each in folder.glob("*")} - covered - {path.name, MARKER, _LOGS}
    found.uncovered += sorted(others if is_whole else others.intersection(_FILES))
    return found


def compare_matrix(matrix: MatrixCertificate, path: Path) -> EvidenceChanges:
    """Like `compare`, for the matrix's own files and for the folder of each cell."""
    found, folder = EvidenceChanges(), path.parent
    for name, sha256 in matrix.evidence.items():
        if not os.path.lexists(folder / name):
            found.absent.append(name)
        else:
            is_unchanged = is_file_within(folder, name) and sha256_of(folder / name) == sha256
            (found.unchanged if is_unchanged else found.changed).append(name)
    for cell in matrix.cells:
        if cell.certificate and (folder / cell.name).is_dir():
            of_cell = compare(cell.certificate, folder / cell.name / DOCUMENT)
            for kind, names in vars(of_cell).items():
                getattr(found, kind).extend(f"{cell.name}/{name}" for name in names)
    return found


def is_file_within(folder: Path, name: str) -> bool:
    """A certificate is a stranger's text, and may name no file outside its folder."""
    return (folder / name).is_file() and (folder / name).resolve().is_relative_to(folder.resolve())


def _is_as_issued(certificate: Certificate, folder: Path, name: str) -> bool:
    path = folder / name
    if not is_file_within(folder, name):
        return False
    if name in certificate.evidence:
        return sha256_of(path) == certificate.evidence[name]
    size = path.stat().st_size
    return any(size == len(page) and path.read_bytes() == page for page in pages_of(certificate))


def _below(folder: Path, names: tuple[str, ...]) -> Iterator[Path]:
    for name in names:
        yield from sorted((folder / name).rglob("*"))
