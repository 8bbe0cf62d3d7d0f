"""Starts the broker with the patches of some variants, and of a mutant if one is named."""

import argparse
import sys
from collections.abc import Callable
from functools import cache, partial

from tiercheck_reference import main as broker
from tiercheck_reference.variants.registry import combination, proof_line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", help="their names, joined by +")
    parser.add_argument("properties")
    parser.add_argument("--mutant")
    arguments = parser.parse_args()
    if arguments.mutant:  # first, so that a variant builds on the defect and does not undo it
        from tiercheck_reference.mutants.registry import all_mutants  # slow to import

        all_mutants()[arguments.mutant].apply(_proving(arguments.mutant))
    for variant in combination(arguments.variants):
        variant.apply(_proving(variant.name))
    return broker.main([arguments.properties])


def _proving(name: str) -> Callable[[], None]:
    return cache(partial(print, proof_line(name), file=sys.stderr, flush=True))


if __name__ == "__main__":
    sys.exit(main())
