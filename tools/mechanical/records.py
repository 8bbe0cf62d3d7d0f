"""The file of results, the labels of harmless mutations, and the counts that follow from both."""

import tomllib
from collections import Counter
from pathlib import Path
from random import Random

import msgspec

from mechanical.outcomes import Ending

HARMLESS = Path(__file__).with_name("harmless.toml")
SURVIVED, NEVER_DIFFERED, NEVER_REACHED = "survived", "never-differed", "never-reached"

_NO_VERDICT = (Ending.NOT_READY, Ending.ERROR, Ending.INCONCLUSIVE)
_MAX_SUMMARY_CHARACTERS = 120


class Row(msgspec.Struct, omit_defaults=True):
    """One mutation's first result, which is never changed, and the check that caught it later."""

    mutation: str
    kind: str
    result: str
    by: str = ""
    caught_later_by: str = ""


class Sample(msgspec.Struct):
    """One measurement."""

    seed: int
    commit: str
    population: int
    checks_run: dict[str, int]  # by suite
    not_passing_when_sound: list[str]  # these checks could catch nothing
    rows: list[Row]


def load(path):
    return msgspec.json.decode(path.read_bytes(), type=list[Sample]) if path.exists() else []


def save(path, samples):
    path.write_bytes(msgspec.json.format(msgspec.json.encode(samples), indent=1) + b"\n")


def draw(mutations, seed, count, earlier_samples):
    """The numbers of a uniform sample. No mutation is drawn again while there are new ones."""
    drawn_before = {row.mutation for sample in earlier_samples for row in sample.rows}
    numbers = list(range(len(mutations)))
    Random(seed).shuffle(numbers)
    numbers.sort(key=lambda number: mutations[number].name in drawn_before)
    return sorted(numbers[:count])


def rows_of(mutations, numbers, progress):
    rows, differed = [], progress.ever_differed()
    for number in numbers:
        by, result = "", NEVER_DIFFERED if number in progress.reached else NEVER_REACHED
        if finding := progress.verdict_on(number):
            summary = finding.summary.partition("\n")[0][:_MAX_SUMMARY_CHARACTERS]
            by, result = f"{finding.suite}, {finding.check}: {summary}", str(finding.ending)
        elif number in differed:
            result = SURVIVED
        rows.append(Row(mutations[number].name, mutations[number].kind, result, by))
    return rows


def harmless_reasons():
    """Why nobody could tell each of these mutations from the sound broker."""
    labels = tomllib.loads(HARMLESS.read_text("utf-8")).get("harmless", [])
    return {name: label["reason"] for label in labels for name in label["mutations"]}


def counts_of(sample):
    """How the first results divide. A label counts only for a mutation that no check has met."""
    harmless, counts = harmless_reasons(), Counter()
    for row in sample.rows:
        if row.result == Ending.FAIL:
            counts["caught"] += 1
        elif row.result in _NO_VERDICT:
            counts[row.result] += 1
        else:
            counts["harmless" if row.mutation in harmless else "missed"] += 1
    return counts


def summary_of(sample):
    counts = counts_of(sample)
    harmful = len(sample.rows) - counts["harmless"]
    stopped = counts["caught"] + sum(counts[each] for each in _NO_VERDICT)
    later = sum(bool(row.caught_later_by) for row in sample.rows)
    return (
        f"Seed {sample.seed}, {len(sample.rows)} of {sample.population} mutations: "
        + ", ".join(f"{count} {name}" for name, count in counts.most_common())
        + f".\nOf the {harmful} that are not harmless, {counts['caught']} got a fail "
        f"({counts['caught'] / max(harmful, 1):.0%}), and {stopped} kept a run from passing "
        f"({stopped / max(harmful, 1):.0%}). {later} more got a fail later."
    )
