"""Check, offline, that a certificate is unchanged and certifies, who signed it, and its jars."""

import argparse
import sys
from pathlib import Path

from rich.console import Console

from tiercheck.certify.certificate import Certificate, Status, summary
from tiercheck.certify.class_path import expand_class_path
from tiercheck.certify.matrix_certificate import matrix_summary
from tiercheck.report.text import one_line
from tiercheck.report.verdicts import Exit
from tiercheck.report.views.terminal import print_line


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("certificate", type=Path, metavar="CERTIFICATE", help="certificate.json, or its folder")
    add("--key", type=Path, metavar="FILE", help="the public key that should have signed it")
    add("--classpath", nargs="+", action="extend", metavar="JARS", help="such as 'dist/*'")


def main(args: argparse.Namespace) -> int:
    # Only now, so that no other command pays for these imports.
    from tiercheck.certify.seal import read_public_key
    from tiercheck.certify.verification import verify

    key = read_public_key(args.key) if args.key else None
    found = verify(args.certificate, key, args.classpath and expand_class_path(args.classpath))
    console = Console(file=sys.stdout)
    if found.problems:
        print_line("The certificate does not verify.", console, "bold red")
        for problem in found.problems:
            print_line(f"  {one_line(problem)}", console)
        return Exit.FAILED
    is_certified = found.certificate.status is Status.CERTIFIED
    verdict = "The certificate verifies."
    if not is_certified:
        verdict = "The plugin is not certified. The certificate that says so is intact."
    says = summary(c) if isinstance(c := found.certificate, Certificate) else matrix_summary(c)
    sections = {
        verdict: found.confirmed,
        "It says:": [*says, found.certificate.disclaimer],
        "Not proved:": found.unproven,
    }
    for heading, lines in sections.items():
        if lines:
            print_line(heading, console, "bold")
            print_line("\n".join(f"  {one_line(line)}" for line in lines), console)
    return Exit.OK if is_certified else Exit.INCOMPLETE
