"""Judge a RemoteStorageManager or RemoteLogMetadataManager plugin, and write its certificate."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from tiercheck.certify.certificate import summary
from tiercheck.certify.matrix_certificate import MatrixCertificate, matrix_summary
from tiercheck.certify.measures.model import Measures, figure
from tiercheck.certify.options import DEFAULT_CALL_TIMEOUT_S, CertifyOptions
from tiercheck.errors import UsageError
from tiercheck.infra.provision.kafka import DEFAULT_KAFKA_RELEASE
from tiercheck.report.folder import RunFolder
from tiercheck.report.verdicts import exit_code
from tiercheck.report.views.outline import tally
from tiercheck.report.views.terminal import LiveProgress, print_line, print_results
from tiercheck.runner.interrupts import Interrupts
from tiercheck.runner.options import RunOptions, add_flags, duration_s
from tiercheck.stores.kinds import BACKENDS
from tiercheck.stores.sample_plugin import SAMPLE_BACKENDS

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey as Key

    from tiercheck.certify.matrix.plan import PlannedCell

_FLAGS_OF_A_MERGE = ("merge", "tiercheck_out", "sign")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--classpath", nargs="+", action="extend", metavar="JARS", help="such as 'dist/*'")
    add("--class", dest="class_name", metavar="NAME", help="the RemoteStorageManager")
    add("--rlmm-class", metavar="NAME", help="a RemoteLogMetadataManager")
    several = partial(add, nargs="+", action="extend")
    several("--config", type=Path, metavar="FILE", help="the plugin's settings, as Java properties")
    several(
        "--sample", metavar="BACKEND", help=f"judge our sample plugin: {', '.join(SAMPLE_BACKENDS)}"
    )
    add("--mutant", metavar="NAME", help="judge a broken variant of the sample instead")
    several("--kafka", metavar="VERSION", help=f"default: {DEFAULT_KAFKA_RELEASE}")
    several(
        "--store", help="the kind that the settings name (default), or a TOML file for your own"
    )
    add("--stage", metavar="STAGES", help="of direct,faults,broker,metadata (default: all)")
    add(
        "--call-timeout",
        type=duration_s,
        default=DEFAULT_CALL_TIMEOUT_S,
        metavar="TIME",
        help="after which a call counts as hung (default: %(default)ss)",
    )
    add("--jvm-option", action="append", metavar="OPTION", help="as in --jvm-option=-Dname=value")
    several("--env", metavar="NAME", help="an environment variable to pass on to the plugin")
    add("--shard", metavar="I/N", help="certify only the Ith of N parts of a matrix")
    several("--merge", type=Path, metavar="SHARD", help="join shards into one certificate")
    add("--sign", type=Path, metavar="KEY", help="an Ed25519 private key")
    add("--operator", default="", metavar="NAME", help="who ran it, for the certificate")
    shared = ("only", "profile", "seed", "out", "allow_not_run")
    add_flags(add, names=shared, profile={"choices": ("quick", "full")})
    parser.epilog = (
        "Several files, backends, releases or stores make a matrix, with one certificate."
    )


def main(args: argparse.Namespace) -> int:
    # Only now, so that no other command pays for these imports.
    from tiercheck.certify.seal import read_private_key

    console = Console(file=sys.stdout)
    key = read_private_key(args.sign) if args.sign else None
    if args.merge:
        return _merge(args, key, console)
    releases = _listed(args.kafka) or [DEFAULT_KAFKA_RELEASE]
    configs, stores = list(dict.fromkeys(args.config or ())), _listed(args.store)
    samples = [name.lower() for name in _listed(args.sample)]
    if args.mutant and not samples:  # a broken variant runs on any store that is named
        samples = [
            BACKENDS[name.lower()].sample_backend for name in stores if name.lower() in BACKENDS
        ]
    options_with = _options_with(args)
    if args.shard or any(len(each) > 1 for each in (releases, configs, stores, samples)):
        from tiercheck.certify.matrix.plan import plan_rows

        rows = plan_rows(options_with, releases, [*samples] or [None], configs or [None], stores)
        return _certify_matrix(rows, args.shard, key, console)
    sample, config, store = (next(iter(each), None) for each in (samples, configs, stores))
    options = options_with(sample=sample, config=config, kafka=releases[0], store=store)
    return _certify_one(options, key, console)


def _certify_one(options: CertifyOptions, key: "Key | None", console: Console) -> int:
    from tiercheck.certify.certification import Certification
    from tiercheck.certify.issuing import issue

    with Interrupts() as interrupts:
        with LiveProgress(console) as progress:
            run = Certification(options, progress, interrupts, lambda t: print_line(t, console))
            report = run.run()
        certificate = issue(run, report, key)
    print_results(report, console)
    counts = tally(report.results, report.not_selected)
    print_line(f"\n{counts} in {report.seconds:.1f} s (seed {report.seed})", console)
    for stage in certificate.stages:
        print_line(f"  {stage.stage}: {stage.status}", console)
    _print_measures(certificate.measures, console)
    for line in summary(certificate):
        print_line(line, console, "bold")
    print_line(f"Certificate: {run.folder / 'certificate.html'}", console)
    return exit_code(report)


def _certify_matrix(
    rows: "list[list[PlannedCell]]", shard: str | None, key: "Key | None", console: Console
) -> int:
    from tiercheck.certify.matrix.running import issue_matrix, run_rows

    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", (shard or "1/1").strip())
    if not found or not 1 <= (index := int(found[1])) <= (count := int(found[2])):
        raise UsageError("--shard takes I/N, such as 2/3, where I runs from 1 to N")
    claimed = RunFolder(rows[0][0].options.out, "certify")
    with Interrupts() as interrupts:
        with LiveProgress(console) as progress:
            # A row's releases share their work, so they stay in one shard.
            own, tell = rows[index - 1 :: count], partial(print_line, console=console)
            cells, code = run_rows(own, claimed.path, progress, interrupts, tell)
        matrix = issue_matrix([cell.name for row in rows for cell in row], cells, claimed, key)
    _print_matrix(matrix, claimed.path, console)
    return code


def _merge(args: argparse.Namespace, key: "Key | None", console: Console) -> int:
    from tiercheck.certify.matrix import running

    configure(parser := argparse.ArgumentParser())
    defaults = vars(parser.parse_args([])).items()
    if any(getattr(args, name) != d for name, d in defaults if name not in _FLAGS_OF_A_MERGE):
        raise UsageError("--merge runs nothing, and takes only --out and --sign")
    planned, cells = running.read_shards(args.merge)
    claimed = RunFolder(RunOptions.from_arguments(args).out, "certify")
    running.copy_cells(cells, claimed.path)
    matrix = running.issue_matrix(planned, [cell for cell, _ in cells], claimed, key)
    _print_matrix(matrix, claimed.path, console)
    return running.exit_of_merged(matrix)


def _print_matrix(matrix: MatrixCertificate, folder: Path, console: Console) -> None:
    width = max(map(len, matrix.planned))
    print_line("", console)
    for cell in matrix.cells:
        print_line(f"{cell.name:{width}}  {cell.status:10}  {'; '.join(cell.reasons)}", console)
    for line in matrix_summary(matrix):
        print_line(line, console, "bold")
    print_line(f"Certificate: {folder / 'certificate.html'}", console)


def _print_measures(measures: Measures | None, console: Console) -> None:
    for cost in measures.costs if measures else ():
        ratio = "" if cost.ratio is None else f", {figure(cost.ratio)} times the sample's"
        print_line(f"  {cost.label}: {figure(cost.plugin)}{ratio}", console)
    for note in measures.s3_clones if measures else ():
        print_line(f"  {note.habit} It {'copes' if note.copes else 'does not cope'}.", console)


def _listed(words: list[str] | None) -> list[str]:
    """Values may be separated by commas too, unless they name a file."""
    parts = (part for w in words or () for part in ([w] if os.path.lexists(w) else w.split(",")))
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def _options_with(args: argparse.Namespace) -> Callable[..., CertifyOptions]:
    shared = RunOptions.from_arguments(args)
    return partial(
        CertifyOptions,
        jvm_options=tuple(args.jvm_option or ()),
        variables=tuple(_listed(args.env)),
        classpath=tuple(args.classpath or ()),
        class_name=args.class_name,
        rlmm_class=args.rlmm_class,
        mutant=args.mutant,
        stage=args.stage,
        call_timeout_s=args.call_timeout,
        operator=args.operator,
        only=shared.only,
        profile=shared.profile,
        seed=shared.seed,
        out=shared.out,
        allow_not_run=shared.allow_not_run,
    )
