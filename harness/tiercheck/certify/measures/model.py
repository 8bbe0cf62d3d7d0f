"""The measures as a certificate holds them."""

import msgspec


class Cost(msgspec.Struct, frozen=True):
    """One figure, for the plugin and for the sample plugin on the same store in the same run."""

    name: str
    label: str
    plugin: float
    sample: float
    ratio: float | None  # None if the sample's figure is 0


class CloneNote(msgspec.Struct, frozen=True):
    """How the plugin fares with one habit of some stores that imitate S3."""

    name: str
    habit: str
    copes: bool
    observed: str = ""  # if it does not


class Measures(msgspec.Struct, frozen=True):
    """None of them bears on the verdict."""

    costs: tuple[Cost, ...] = ()
    cost_method: str = ""
    s3_clones: tuple[CloneNote, ...] = ()


def figure(value: float) -> str:
    """A figure with as many digits as it deserves."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
