"""Judge a RemoteStorageManager or RemoteLogMetadataManager plugin, and write its certificate."""

import argparse
import sys
from pathlib import Path

from rich.console import Console

from tiercheck.certify.certificate import summary
from tiercheck.certify.options import DEFAULT_CALL_TIMEOUT_S, CertifyOptions
from tiercheck.errors import UsageError
from tiercheck.infra.provision.kafka import DEFAULT_KAFKA_RELEASE
from tiercheck.report.model import STRESS
from tiercheck.report.verdicts import exit_code
from tiercheck.report.views.outline import tally
from tiercheck.report.views.terminal import LiveProgress, print_line, print_results
from tiercheck.runner.interrupts import Interrupts
from tiercheck.runner.options import RunOptions, add_flags, duration_s
from tiercheck.stores.sample_plugin import SAMPLE_BACKENDS


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--classpath", nargs="+", action="extend", metavar="JARS", help="such as 'dist/*'")
    add("--class", dest="class_name", metavar="NAME", help="the RemoteStorageManager")
    add("--rlmm-class", metavar="NAME", help="a RemoteLogMetadataManager")
    add("--config", type=Path, metavar="FILE", help="the plugin's settings, as Java properties")
    add("--sample", choices=SAMPLE_BACKENDS, help="judge our sample plugin instead")
    add("--mutant", metavar="NAME", help="judge a broken variant of the sample instead")
    add("--kafka", default=DEFAULT_KAFKA_RELEASE, metavar="VERSION", help="default: %(default)s")
    add("--store", help="the kind that the settings name (default), or a TOML file for your own")
    add("--stage", metavar="STAGES", help="of direct,faults,broker,metadata (default: all)")
    add(
        "--call-timeout",
        type=duration_s,
        default=DEFAULT_CALL_TIMEOUT_S,
        metavar="TIME",
        help="after which a call counts as hung (default: %(default)ss)",
    )
    add("--sign", type=Path, metavar="KEY", help="an Ed25519 private key")
    add("--operator", default="", metavar="NAME", help="who ran it, for the certificate")
    add_flags(add, names=("only", "profile", "seed", "out", "allow_not_run"))


def main(args: argparse.Namespace) -> int:
    # Only now, so that no other command pays for these imports.
    from tiercheck.certify.certification import Certification
    from tiercheck.certify.issuing import issue
    from tiercheck.certify.seal import read_private_key

    options, console = _options(args), Console(file=sys.stdout)
    key = read_private_key(args.sign) if args.sign else None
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
    for line in summary(certificate):
        print_line(line, console, "bold")
    print_line(f"Certificate: {run.folder / 'certificate.html'}", console)
    return exit_code(report)


def _options(args: argparse.Namespace) -> CertifyOptions:
    shared = RunOptions.from_arguments(args)
    if shared.profile == STRESS:
        raise UsageError("a certification has the profiles quick and full; stress is for `run`")
    return CertifyOptions(
        classpath=tuple(args.classpath or ()),
        class_name=args.class_name,
        rlmm_class=args.rlmm_class,
        config=args.config,
        sample=args.sample,
        mutant=args.mutant,
        kafka=args.kafka.strip(),
        store=args.store,
        stage=args.stage,
        call_timeout_s=args.call_timeout,
        operator=args.operator,
        only=shared.only,
        profile=shared.profile,
        seed=shared.seed,
        out=shared.out,
        allow_not_run=shared.allow_not_run,
    )
