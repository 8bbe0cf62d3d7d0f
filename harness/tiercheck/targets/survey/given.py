"""What a user has said about a broker, and the names by which features are declared."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tiercheck.errors import UsageError, unknown_name
from tiercheck.kafka.cluster_handle import Capability, ColdReadProof, Roll

FEATURES = {
    each.name.lower().replace("_", "-"): each
    for each in Capability
    if each is not Capability.METADATA_TOPIC
}
# The features without which one cannot exist.
RESTS_ON: dict[Capability, tuple[Capability, ...]] = {
    Capability.TIERED_COMPACTION: (Capability.TIERING, Capability.COMPACTION),
    Capability.TRANSACTIONS: (Capability.IDEMPOTENCE,),
    Capability.LOCAL_TIER: (Capability.TIERING,),
    Capability.BACKGROUND_UPLOAD: (Capability.TIERING,),
    Capability.COPY_DISABLE: (Capability.TIERING,),
    Capability.COPY_LAG: (Capability.TIERING,),
}


class Given(NamedTuple):
    """What the user has said, so that `survey` need not find it out.

    The checks of what the broker `has` run whatever the survey sees, and what it `lacks` is not
    looked for. An `implied` feature counts as had unless the broker refuses it.
    """

    background_s: float | None = None
    prompt_s: float | None = None
    round_s: float | None = None
    segment_bytes: int | None = None
    has: frozenset[Capability] = frozenset()
    lacks: frozenset[Capability] = frozenset()
    implied: frozenset[Capability] = frozenset()
    rolls: tuple[Roll, ...] = tuple(Roll)
    cold_read: ColdReadProof | None = None


def name_of(feature: Capability) -> str:
    """The name by which a target file or a flag declares the feature."""
    return feature.name.lower().replace("_", "-")


def declared_features(
    has: Iterable[str], lacks: Iterable[str]
) -> tuple[frozenset[Capability], frozenset[Capability]]:
    """What the broker has and lacks, with all that follows from it. Raises `UsageError`."""
    had, lacked = _features(has, "has"), _features(lacks, "lacks")
    for feature in sorted(had):
        if feature in lacked:
            raise UsageError(f"{name_of(feature)} is in both has and lacks")
        for base in lacked.intersection(RESTS_ON.get(feature, ())):
            raise UsageError(
                f"has names {name_of(feature)}, which needs {name_of(base)}, and lacks names that"
            )
    bases = {base for feature in had for base in RESTS_ON.get(feature, ())}
    return frozenset(had | bases), with_dependants(lacked)


def with_dependants(lacked: Iterable[Capability]) -> frozenset[Capability]:
    """The features, and those that a broker cannot have without them."""
    lacked = frozenset(lacked)
    return lacked | {each for each, bases in RESTS_ON.items() if not lacked.isdisjoint(bases)}


def _features(texts: Iterable[str], where: str) -> set[Capability]:
    """Each text may list several. A feature may also be spelt as a report shows it."""
    known = {_plain(name): each for name, each in FEATURES.items()}
    known |= {_plain(each.value): each for each in FEATURES.values()}
    features: set[Capability] = set()
    for name in (part.strip() for text in texts for part in text.split(",")):
        words = [name] if _plain(name) in known else name.split()
        if not all(_plain(word) in known for word in words):
            raise unknown_name(f"feature in {where}", name[:80], FEATURES)
        features |= {known[_plain(word)] for word in words}
    return features


def _plain(name: str) -> str:
    return re.sub(r"[\s._-]+", "", name.lower())
