"""Checks a certificate offline: against its own seal, a key, the evidence and the jars."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tiercheck.certify.certificate import FORMAT, Certificate, Status, decide
from tiercheck.certify.class_path import sha256_of
from tiercheck.certify.evidence import DOCUMENT, PAGE, compare, compare_matrix
from tiercheck.certify.matrix_certificate import MATRIX_FORMAT, MatrixCertificate, decide_matrix
from tiercheck.certify.seal import digest_of, is_signed_by, public_text
from tiercheck.config.user_files import read_text
from tiercheck.errors import UsageError
from tiercheck.report.document import format_of, parse_document
from tiercheck.report.folder import MAX_REPORT_BYTES
from tiercheck.report.text import counted, listed

_UNSIGNED = (
    "It is unsigned. Its digest shows accidents and careless edits, but does not prove who made it"
    " or that the results are true: anyone can edit it and compute the digest again."
)


@dataclass
class Verification:
    """What was found out about a certificate of either format."""

    certificate: Certificate | MatrixCertificate
    problems: list[str] = field(default_factory=list)
    confirmed: list[str] = field(default_factory=list)
    unproven: list[str] = field(default_factory=list)


def verify(path: Path, key: Ed25519PublicKey | None, jars: Sequence[Path] | None) -> Verification:
    """`path` is the certificate, its page or their folder."""
    path = path.parent if path.name == PAGE else path
    path = path / DOCUMENT if path.is_dir() else path
    text = read_text(path, max_bytes=MAX_REPORT_BYTES, what="a certificate")
    data = text.encode(errors="replace")
    read = partial(parse_document, data, what="certificate", origin=str(path))
    is_single = format_of(data) in (None, *range(MATRIX_FORMAT))
    found = Verification(
        read(Certificate, FORMAT) if is_single else read(MatrixCertificate, MATRIX_FORMAT)
    )

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # Another reader might take the first of two values, where the seal covers the last.
        for name, times in Counter(name for name, _ in pairs).items():
            if times > 1:
                found.problems.append(f"It was edited: the field {name!r} appears twice.")
        return dict(pairs)

    try:
        _check_seal(found, json.loads(text, object_pairs_hook=without_repeats), key)
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{path} is damaged: {error}") from error
    _check_status(found)
    try:
        _check_evidence(found, path)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from error
    _check_jars(found, jars)
    return found


def _check_seal(
    found: Verification, document: dict[str, Any], key: Ed25519PublicKey | None
) -> None:
    seal = found.certificate.seal
    if seal is None or seal.sha256 != digest_of(document):
        found.problems.append("It was edited: its content does not match its digest.")
    elif found.certificate.signer not in (
        None,
        seal.signature.public_key if seal.signature else "",
    ):
        found.problems.append("It was edited: its signature is not the one it was issued with.")
    elif seal.signature is None:
        found.confirmed.append("Its content matches its digest.")
        if key is None:
            found.unproven.append(_UNSIGNED)
        else:
            found.problems.append("It is unsigned, so the given key did not sign it.")
    elif not is_signed_by(document, seal.signature):
        found.problems.append("It was edited: its content does not match its signature.")
    elif key is None:
        found.confirmed.append(f"It is as the key {seal.signature.public_key} signed it.")
        found.unproven.append("Anyone can make a key. Give the vendor's public key with --key.")
    elif public_text(key) == seal.signature.public_key:
        found.confirmed.append("It is as the given key signed it.")
    else:
        found.problems.append(
            f"Another key than the given one signed it: {seal.signature.public_key}"
        )


def _single_certificates(found: Verification) -> list[Certificate]:
    if isinstance(found.certificate, Certificate):
        return [found.certificate]
    return [cell.certificate for cell in found.certificate.cells if cell.certificate]


def _check_status(found: Verification) -> None:
    meant: list[tuple[Status, Status]] = [
        (each.status, decide(each.results, each.not_selected, each.stages, each.method.only)[0])
        for each in _single_certificates(found)
    ]
    if isinstance(matrix := found.certificate, MatrixCertificate):
        meant.append((matrix.status, decide_matrix(matrix.planned, matrix.cells)[0]))
    for claimed, status in meant:
        if status is not claimed:
            found.problems.append(f"It says {claimed}, but its results mean {status}.")


def _check_evidence(found: Verification, path: Path) -> None:
    if isinstance(found.certificate, MatrixCertificate):
        files = compare_matrix(found.certificate, path)
    else:
        files = compare(found.certificate, path)
    found.problems += [f"The file {name} has changed." for name in files.changed]
    found.problems += [f"The file {name} was added." for name in files.added]
    found.problems += [f"The file {name} is missing from its folder." for name in files.removed]
    if files.unchanged:
        found.confirmed.append(f"As they were issued: {_some_of(files.unchanged)}.")
    if files.absent:
        found.unproven.append(f"Not beside it, and so not compared: {_some_of(files.absent)}.")
    if files.uncovered:
        found.unproven.append(f"Beside it, but not covered by it: {_some_of(files.uncovered, 20)}.")


def _some_of(names: list[str], most: int = 6) -> str:
    """Those at the top of the folder come first, as they are the ones that people read."""
    return listed(sorted(names, key=lambda name: ("/" in name, name)), most)


def _check_jars(found: Verification, jars: Sequence[Path] | None) -> None:
    if jars is None:
        found.unproven.append("No jars were compared. Give them with --classpath.")
        return
    tested = {jar.sha256: jar.name for c in _single_certificates(found) for jar in c.subject.jars}
    given = {sha256_of(jar): jar.name for jar in jars}
    changed = [name for sha256, name in given.items() if sha256 not in tested]
    for name in changed:
        how = (
            "differs from the jar that was tested" if name in tested.values() else "was not tested"
        )
        found.problems.append(f"{name} {how}.")
    for sha256, name in tested.items():
        if sha256 not in given and name not in changed:
            found.problems.append(f"{name} was tested, but is not among the given jars.")
    if given.keys() == tested.keys():
        found.confirmed.append(
            f"The class path is the one that was tested: {counted(len(given), 'jar')}."
        )
        if list(given) != list(tested):
            found.unproven.append("Their order differs, which matters if two hold the same class.")
