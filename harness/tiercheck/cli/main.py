"""The `tiercheck` command."""

import argparse
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path

from tiercheck import __version__
from tiercheck.errors import HarnessError, TiercheckError
from tiercheck.report.text import printable
from tiercheck.report.verdicts import Exit
from tiercheck.runner.earlier_report import notice_of, out_among
from tiercheck.runner.standard_streams import LenientStream, describe_loss

# Imported late, and only the one that is called: all of them take a second to load.
_COMMANDS = (
    *("run", "replay", "merge", "compare", "allure"),
    *("certify", "verify", "audit", "inspect", "list", "explain", "doctor", "cleanup"),
)


def main(argv: Sequence[str] | None = None) -> int:
    """A command whose output is lost still does its work, and never exits 0."""
    words = sys.argv[1:] if argv is None else argv
    called = words[0] if words else None
    # From `verify`, 3 would say that the certificate is intact.
    unfinished = Exit.USAGE if called == "verify" else Exit.INCOMPLETE
    output, errors = LenientStream(sys.stdout), LenientStream(sys.stderr)
    with redirect_stdout(output.text), redirect_stderr(errors.text):
        try:
            code = _call(called, words, unfinished)
        except SystemExit as ending:  # argparse has printed its help, or a refusal
            if ending.code or not output.loss():
                raise
            code = Exit.OK
        finally:
            if (loss := output.loss()) and (cause := describe_loss(loss)):
                print(f"tiercheck: {cause}", file=sys.stderr)
            errors.text.flush()
    return code or (unfinished if loss else Exit.OK)


def _call(called: str | None, words: Sequence[str], unfinished: Exit) -> int:
    set_aside: list[Path] = []
    try:
        set_aside = _set_earlier_results_aside(called, words[1:])
        arguments = _parser(called).parse_args(words)
        return int(arguments.main(arguments))
    except TiercheckError as error:
        print(f"tiercheck: {printable(str(error))}", file=sys.stderr)
        return unfinished if isinstance(error, HarnessError) else Exit.USAGE
    except KeyboardInterrupt:
        print("tiercheck: interrupted", file=sys.stderr)
        return unfinished
    except Exception:  # Python would exit 1, which blames the target or the certificate
        traceback.print_exc()
        return unfinished
    finally:
        if notice := notice_of(set_aside):
            print(notice, file=sys.stderr)


def _set_earlier_results_aside(called: str | None, words: Sequence[str]) -> list[Path]:
    """Before anything can refuse the command, or kill it."""
    out, others = out_among(words, "--out")
    if out is None or called not in ("run", "certify", "audit", "merge", "compare"):
        return []
    from tiercheck.report.comparison.folder import set_comparison_aside  # slow to import
    from tiercheck.report.folder import set_report_aside
    from tiercheck.report.merged_folder import set_merged_report_aside

    if called == "compare":
        return set_comparison_aside(out)
    if called == "merge":
        return set_merged_report_aside(out, [Path(word) for word in others])
    return set_report_aside(out)


def _parser(called: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tiercheck",
        description="Conformance tests for Kafka tiered storage and log compaction.",
    )
    parser.add_argument("--version", action="version", version=f"tiercheck {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name in _COMMANDS:
        if called in _COMMANDS and name != called:
            continue
        module = import_module(f"tiercheck.cli.{'listing' if name == 'list' else name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        # An abbreviation that works today would break when a later flag shares its start.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(main=module.main)
        module.configure(command)
    return parser
