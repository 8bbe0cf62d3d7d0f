"""What the catalogue's files hold."""

from enum import StrEnum

import msgspec

from tiercheck.outcomes import FieldValue


class Level(StrEnum):
    MUST = "MUST"
    SHOULD = "SHOULD"
    MAY = "MAY"


class Scope(StrEnum):
    PORTABLE = "portable"  # owed by any Kafka-compatible broker that tiers or compacts
    KAFKA_DESIGN = "kafka-design"  # owed only by one that follows KIP-405 and Kafka's cleaner
    PLUGIN = "plugin"  # owed by a RemoteStorageManager or a RemoteLogMetadataManager


class Nature(StrEnum):
    """How much a known issue can be held against the broker."""

    BROKEN_PROMISE = "broken-promise"
    DESIGN_GAP = "design-gap"  # it harms users, but nothing in writing promises better
    TRUSTS_THE_PLUGIN = "trusts-the-plugin"  # it takes a plugin that breaks its own contract
    DOCUMENTED_LIMIT = "documented-limit"


class Impact(StrEnum):
    """What a defect does to users, from the worst to the mildest."""

    LOSES_DATA = "loses-data"  # acknowledged records are gone, or a consumer is led past them
    SHOWS_WRONG_DATA = "shows-wrong-data"  # changed, repeated, aborted or deleted records
    STALLS = "stalls"  # reads, writes or background work stop
    LEAKS = "leaks"  # disk, objects or handles are not given back
    GIVES_A_WRONG_ANSWER = "gives-a-wrong-answer"  # an offset, an error code or a size

    @property
    def words(self) -> str:
        """The impact as it reads after "it"."""
        return self.replace("-", " ")

    @property
    def plural(self) -> str:
        """The impact as it reads after "they"."""
        verb, *rest = self.split("-")
        return " ".join((verb.removesuffix("s"), *rest))

    @property
    def rank(self) -> int:
        """0 for the worst."""
        return list(Impact).index(self)


class Area(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    title: str
    promise: str | None = None  # set on the five headline areas


class Requirement(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    id: str
    level: Level
    scope: Scope
    since: str  # the first Kafka release that it applies to
    title: str
    text: str
    source: str
    javadoc_only: bool = False  # breaking it breaks the contract, but harms no released broker

    @property
    def area(self) -> str:
        return self.id.rpartition("-")[0]


class OtherForm(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A known issue's violation as another requirement reports it."""

    requirement: str
    kind: str | None = None  # by default the entry's own, as are the fields
    fields: dict[str, FieldValue] | None = None
    check: str | None = None  # the entry is stale only once this has passed too


class KnownIssue(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One exact way in which a target is known to break a requirement."""

    id: str
    requirement: str
    check: str  # the fixed check that shows it; when that passes, the entry is stale
    kind: str
    fields: dict[str, FieldValue]  # each must equal the violation's field of that name
    versions: str  # the releases that are taken to have the cause, such as ">=3.9.0,<4.4.0"
    symptom: str
    cause: str
    plugins: tuple[str, ...] = ()  # empty: with any plugin
    ticket: str | None = None
    racy: bool = False
    nature: Nature = Nature.BROKEN_PROMISE
    variant_of: str | None = None  # the entry for the same defect, which this one sees otherwise
    impact: Impact | None = None  # without one, it follows from the kind or the requirement
    # The releases on which a run has shown it. Without the list, all of `versions` count as tried.
    seen_on: tuple[str, ...] | None = None
    # The ranges of releases on which a run or the broker's history has shown it absent.
    right_on: tuple[str, ...] = ()
    also: tuple[OtherForm, ...] = ()  # it excuses these too, but does not say that they occur
    follows_its_check: bool = False  # in its own check, it applies under any requirement

    @property
    def requirements(self) -> tuple[str, ...]:
        """Those under which it may show in any check, its own first."""
        return (self.requirement, *(form.requirement for form in self.also))

    @property
    def finding(self) -> str:
        """The name of the defect, which an entry shares with its variants."""
        return self.variant_of or self.id
