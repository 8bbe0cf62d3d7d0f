"""Certifies each cell of a matrix, or joins shards, and issues the one certificate."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tiercheck.certify.certificate import DISCLAIMER, Status
from tiercheck.certify.certification import Certification
from tiercheck.certify.class_path import sha256_of
from tiercheck.certify.evidence import DOCUMENT, PAGE
from tiercheck.certify.issuing import issue, sealed
from tiercheck.certify.matrix.plan import PlannedCell
from tiercheck.certify.matrix_certificate import (
    MATRIX_FORMAT,
    Cell,
    MatrixCertificate,
    decide_matrix,
    matrix_summary,
)
from tiercheck.certify.measures.model import figure
from tiercheck.certify.verification import verify
from tiercheck.errors import TargetUnavailable, UsageError
from tiercheck.report.coverage import cause_of
from tiercheck.report.document import render_json
from tiercheck.report.folder import RunFolder
from tiercheck.report.verdicts import Exit, exit_code
from tiercheck.report.views.page import render_template
from tiercheck.runner.interrupts import Interrupts
from tiercheck.runner.results import Listener


def run_rows(
    rows: Sequence[Sequence[PlannedCell]],
    folder: Path,
    listener: Listener,
    interrupts: Interrupts,
    tell: Callable[[str], None],
) -> tuple[list[Cell], Exit]:
    """Returns the cells that were run, and the exit code that they call for together."""
    cells, exits = [], set()
    for row in rows:
        lead: Certification | None = None
        for name, settings, options in row:
            tell(f"Certifying {name}")
            try:
                run = Certification(
                    replace(options, out=folder / name), listener, interrupts, tell, lead
                )
                report = run.run()
            except KeyboardInterrupt:
                exits.add(Exit.INCOMPLETE)
            except (UsageError, TargetUnavailable) as error:  # such as a release that lacks a class
                tell(f"{name} could not be run: {error}")
                problem = str(error).partition("\n")[0]
                cells.append(Cell(name, settings, options.kafka, problem=problem))
                exits.add(Exit.USAGE)
            else:
                shares_with = lead.folder.name if lead else ""
                cells.append(
                    Cell(name, settings, options.kafka, issue(run, report, None), "", shares_with)
                )
                exits.add(Exit(exit_code(report)))
                lead = lead or (None if report.interrupted else run)
            if interrupts.was_signalled:
                return cells, _gravest(exits | {Exit.INCOMPLETE})
    return cells, _gravest(exits)


def read_shards(paths: Sequence[Path]) -> tuple[tuple[str, ...], list[tuple[Cell, Path]]]:
    """The plan that the shards share, and each cell with the folder that holds its own."""
    plans, found = set(), {}
    for path in paths:
        checked = verify(path, None, None)
        if not isinstance(shard := checked.certificate, MatrixCertificate):
            raise UsageError(f"{path} is no shard of a matrix; make one with --shard")
        if checked.problems:
            raise UsageError(f"{path} does not verify: {checked.problems[0]}")
        plans.add(shard.planned)
        for cell in shard.cells:
            if cell.name in found:
                raise UsageError(f"{path} and an earlier shard both hold {cell.name}")
            found[cell.name] = (cell, path if path.is_dir() else path.parent)
    certificates = [cell.certificate for cell, _ in found.values() if cell.certificate]
    methods = {
        (
            tuple(plugin.class_name for plugin in c.subject.plugins),
            *(c.method.contract_digest, c.method.profile, c.method.only),
            c.method.limits.get("call_timeout_s"),
            tuple(re.findall(r"--(?:jvm-option=|env )\S+", c.method.command)),
        )
        for c in certificates
    }
    # The sample plugin has other jars for each store.
    jars = {c.subject.jars for c in certificates if "--classpath" in c.method.command}
    if len(plans) > 1 or len(methods) > 1 or len(jars) > 1:
        raise UsageError("the shards are not of one command, with the same jars and tiercheck")
    (planned,) = plans
    return planned, [found[name] for name in planned if name in found]


def copy_cells(cells: Sequence[tuple[Cell, Path]], folder: Path) -> None:
    """Brings the cells' own folders from their shards."""
    for cell, source in cells:
        if (source / cell.name).is_dir() and source.resolve() != folder.resolve():
            RunFolder(folder / cell.name, "").write_files({})  # it clears an earlier run's
            shutil.copytree(
                source / cell.name, folder / cell.name, symlinks=True, dirs_exist_ok=True
            )


def issue_matrix(
    planned: Sequence[str], cells: Sequence[Cell], claimed: RunFolder, key: Ed25519PrivateKey | None
) -> MatrixCertificate:
    """Seals the certificate, and writes it with its page."""
    status, reasons = decide_matrix(planned, cells)
    names = [f"{cell.name}/{DOCUMENT}" for cell in cells if cell.certificate]
    unsealed = MatrixCertificate(
        format=MATRIX_FORMAT,
        status=status,
        reasons=reasons,
        disclaimer=DISCLAIMER,
        planned=tuple(planned),
        cells=tuple(cells),
        evidence={n: sha256_of(claimed.path / n) for n in names if (claimed.path / n).is_file()},
    )
    matrix, page = sealed(unsealed, _render, key)
    claimed.write_files({DOCUMENT: render_json(matrix), PAGE: page})
    return matrix


def exit_of_merged(matrix: MatrixCertificate) -> Exit:
    """The exit code of a certificate that was joined from shards."""
    if matrix.status is Status.REFUSED:
        return Exit.FAILED
    if any(cell.problem for cell in matrix.cells):
        return Exit.USAGE
    return Exit.OK if matrix.status is Status.CERTIFIED else Exit.INCOMPLETE


def _gravest(exits: set[Exit]) -> Exit:
    return min(exits - {Exit.OK}, default=Exit.OK)


def _render(matrix: MatrixCertificate) -> str:
    summary = matrix_summary(matrix)
    return render_template(
        "tiercheck.certify",
        "matrix.html.jinja",
        c=matrix,
        summary=summary,
        cause_of=cause_of,
        figure=figure,
    )
