"""List the requirements, the targets, or the mutants and variants of the reference broker."""

import argparse
import re

from tiercheck.catalogue.requirements import load_whole_catalogue
from tiercheck.certify.samples import broken_variants
from tiercheck.errors import UsageError
from tiercheck.runner.target_choice import shipped_files
from tiercheck.targets.base import target_classes


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--mutants", action="store_true", help="the defects that --mutant takes")
    add("--variants", action="store_true", help="the legal variants of --target variant:NAME")
    add("--targets", action="store_true", help="the names that --target takes")
    parser.add_argument("--only", metavar="IDS", help="requirements or areas, such as LSO-02,TOMB")


def main(args: argparse.Namespace) -> int:
    if args.only is not None and (args.variants or args.targets):
        raise UsageError("--only chooses among requirements or mutants, not variants or targets")
    rows = _variants() if args.variants else _targets() if args.targets else _of_requirements(args)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return 0


def _targets() -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        (name, _first_sentence(target.__doc__ or "")) for name, target in target_classes().items()
    ]
    return sorted(rows) + [(name, "A target file that ships.") for name in shipped_files()]


def _variants() -> list[tuple[str, ...]]:
    variants = {n: text for t in target_classes().values() for n, text in t.variants().items()}
    return [(name, _first_sentence(text)) for name, text in variants.items()]


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) ", " ".join(text.split()))[0]


def _of_requirements(args: argparse.Namespace) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]]
    catalogue = load_whole_catalogue()
    ids = tuple(catalogue.requirements) if args.only is None else catalogue.select(args.only)
    if args.mutants:
        mutants = {m.name: m for t in target_classes().values() for m in t.mutants().values()}
        rows = [
            (mutant.name, ",".join(mutant.breaks), mutant.description)
            for mutant in mutants.values()
            if not set(mutant.breaks).isdisjoint(ids)
        ]
        variants = broken_variants().values()
        rows += [
            (each.name, each.breaks, each.description) for each in variants if each.breaks in ids
        ]
    else:
        requirements = (catalogue.requirements[each] for each in ids)
        rows = [(each.id, each.level, each.title) for each in requirements]
    return rows
