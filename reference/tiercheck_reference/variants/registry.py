"""Finds the variants, and reads the name of a combination."""

import pkgutil
from functools import cache
from importlib import import_module
from itertools import combinations

from tiercheck.errors import UsageError, unknown_name
from tiercheck_reference.variants import traits
from tiercheck_reference.variants.declaring import Variant

BASELINE = "plain"  # the broker as it is, but met as an unknown product


@cache
def all_variants() -> dict[str, Variant]:
    """Returns every variant, by name."""
    found = pkgutil.iter_modules(traits.__path__, f"{traits.__name__}.")
    members = (member for each in found for member in vars(import_module(each.name)).values())
    declared = {each.name: each for each in members if isinstance(each, Variant)}
    return dict(sorted(declared.items()))


def combination(text: str) -> list[Variant]:
    """Reads `a+b`. Raises `UsageError` for an unknown name, or for two that do not go together."""
    names = {name.strip().lower().replace("_", "-") for name in text.split("+")}
    if "" in names:
        raise UsageError(
            "name a variant, as in variant:rolls-late or variant:rolls-late+throttles; "
            "`tiercheck list --variants` shows them"
        )
    for name in sorted(names - {BASELINE, *all_variants()}):
        raise unknown_name("variant", name, [BASELINE, *all_variants()])
    chosen = [each for name, each in all_variants().items() if name in names]
    for one, other in combinations(chosen, 2):
        for subject in sorted(one.decides & other.decides):
            raise UsageError(
                f"the variants {one.name} and {other.name} do not go together, "
                f"since both decide {subject}"
            )
    return chosen


def proof_line(name: str) -> str:
    """What the broker's log says once the patch of this variant or mutant has run."""
    return f"The patch of {name} has run"
