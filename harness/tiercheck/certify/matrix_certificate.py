"""`certificate.json` of format 2, which holds a certificate of format 1 for each cell."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from tiercheck.certify.certificate import Certificate, CertificateSeal, Status
from tiercheck.report.text import counted, listed

MATRIX_FORMAT = 2


class Cell(msgspec.Struct, frozen=True):
    """One file of settings, on one store and one release."""

    name: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*\Z")]  # of its folder too
    settings: str
    kafka_version: str
    certificate: Certificate | None = None
    problem: str = ""  # why there is none
    shares_with: str = ""  # the cell that did the work on which no release bears

    @property
    def status(self) -> Status:
        """A plugin that could not be started is not certified."""
        return self.certificate.status if self.certificate else Status.INCOMPLETE

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why it is not certified."""
        return self.certificate.reasons if self.certificate else (self.problem,)

    @property
    def store(self) -> str:
        """As its certificate describes it."""
        return self.certificate.subject.store if self.certificate else ""


class MatrixCertificate(msgspec.Struct, frozen=True, kw_only=True):
    """A shard's has only some of the cells that are planned."""

    format: int
    status: Status
    reasons: tuple[str, ...]
    disclaimer: str
    planned: tuple[str, ...]
    cells: tuple[Cell, ...]
    evidence: dict[str, str]  # the SHA-256 of its page, and of each cell's own certificate
    signer: str | None = None
    seal: CertificateSeal | None = None


def decide_matrix(planned: Sequence[str], cells: Sequence[Cell]) -> tuple[Status, tuple[str, ...]]:
    """It is certified only if every cell that was planned is."""
    names = {
        str(status): [cell.name for cell in cells if cell.status is status]
        for status in (Status.REFUSED, Status.INCOMPLETE)
    }
    names["not run"] = [name for name in planned if all(cell.name != name for cell in cells)]
    reasons = tuple(f"{what}: {listed(which, 12)}" for what, which in names.items() if which)
    if names[Status.REFUSED]:
        return Status.REFUSED, reasons
    return (Status.INCOMPLETE if reasons or not cells else Status.CERTIFIED), reasons


def matrix_summary(matrix: MatrixCertificate) -> list[str]:
    """The verdict in sentences, the same in every view."""
    subjects = (cell.certificate.subject for cell in matrix.cells if cell.certificate)
    names = " and ".join(dict.fromkeys(p.class_name for each in subjects for p in each.plugins))
    certified = sum(cell.status is Status.CERTIFIED for cell in matrix.cells)
    whole = counted(len(matrix.planned), "combination")
    return [
        f"{names or 'The plugin'} is certified in {certified} of {whole}"
        " of settings, store and release.",
        *(f"{reason[:1].upper()}{reason[1:]}." for reason in matrix.reasons),
    ]
