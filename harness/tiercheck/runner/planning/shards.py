"""`--shard I/N`: each machine works out its share of a run without talking to the others.

A fixed check runs on one shard. A property runs on all: the first plays the scenarios that a whole
run would, so it alone decides whether they reached their witnesses, and the rest draw new ones.
"""

import argparse
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

from tiercheck.report.model import MAX_SHARDS, Shard

if TYPE_CHECKING:  # the options are read before the Kafka clients may be loaded
    from tiercheck.runner.planning.marks import Declaration

Check = TypeVar("Check")

# Shards must agree on the seed, and a random one would differ from machine to machine.
DEFAULT_SEED = 0


def parse_shard(text: str) -> Shard:
    given = re.fullmatch(r"(\d{1,9}) */ *(\d{1,9})", text.strip(), re.ASCII)
    if not given or not 1 <= int(given[1]) <= int(given[2]) <= MAX_SHARDS:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not I/N, such as 2/4, with I from 1 to N and N up to {MAX_SHARDS}"
        )
    return Shard(int(given[1]), int(given[2]))


def deal(checks: Mapping[Check, tuple[str, "Declaration"]], count: int) -> dict[Check, int]:
    """The shard that decides each named check. Costly kinds are dealt in turn, as are all."""

    def place(check: Check) -> tuple[bool, bool, bool, str, str]:
        name, found = checks[check]  # not pytest's node ID, which depends on the install's path
        has_own_cluster = found.own_settings is not None
        is_alone = found.exclusive or found.is_disruptive
        return (found.has_three_nodes, has_own_cluster, is_alone, found.requirement, name)

    fixed = sorted(
        (check for check, (_, found) in checks.items() if not found.runs_on_every_shard), key=place
    )
    return dict.fromkeys(checks, 1) | {check: turn % count + 1 for turn, check in enumerate(fixed)}


def property_seed(seed: int, check: str, shard: Shard | None) -> str:
    if shard is None or shard.index == 1:
        return f"{seed}:{check}"
    return f"{seed}:{check}:shard {shard.index}"
