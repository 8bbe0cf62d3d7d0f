"""The corpus that ships with tiercheck: a file for each property, with a scenario on each line."""

from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from random import Random

import msgspec

from tiercheck.scenarios.steps import Scenario

SHIPPED = Path(str(resources.files("tiercheck.scenarios.corpus"))) / "grown"


class ShippedScenario(msgspec.Struct, frozen=True):
    """A scenario that reached its property's witnesses on `sim`."""

    level: int  # a higher one was grown for a run that allows more
    scenario: Scenario


def shipped_names() -> list[str]:
    """The properties that have a shipped corpus."""
    return sorted(file.stem for file in SHIPPED.glob("*.jsonl"))


def read_shipped(name: str) -> list[ShippedScenario]:
    """The corpus of this property, which is empty if tiercheck ships none."""
    if name not in shipped_names():
        return []
    decoder = msgspec.json.Decoder(ShippedScenario)
    return decoder.decode_lines((SHIPPED / f"{name}.jsonl").read_bytes())


def shipped_in_order(name: str, random: Random) -> list[Scenario]:
    """The most demanding first, so that a run plays what was grown for it before the rest."""
    entries = sorted(read_shipped(name), key=lambda entry: (-entry.level, random.random()))
    return [entry.scenario for entry in entries]


def write_shipped(name: str, entries: Iterable[ShippedScenario]) -> None:
    """Replaces the corpus of a property."""
    SHIPPED.mkdir(exist_ok=True)
    (SHIPPED / f"{name}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(entries))
