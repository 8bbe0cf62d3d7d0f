"""What a broker's log tells of a round: errors that no fault explains, and skipped markers."""

import re
from bisect import bisect_right
from collections import Counter
from itertools import chain, pairwise
from pathlib import Path

from tiercheck.kafka.session import TopicPartition
from tiercheck.report.model import LoggedError
from tiercheck.stress.load import Load

_ERROR = re.compile(rb"\b(?:ERROR|FATAL|CRITICAL|PANIC)\b.*")
# Faults strike so often that one is always near, but none explains a mistake in the broker's code.
_PROGRAMMING_ERROR = re.compile(
    rb"\b(?:NullPointer|IllegalState|ConcurrentModification|ClassCast|NoSuchElement"
    rb"|\w*IndexOutOfBounds|Arithmetic)Exception\b.*|\b(?:Assertion|OutOfMemory)Error\b.*"
)
_HEAD_BYTES = 160  # the level stands near the start of its line
_VARYING = re.compile(r"[\w.-]*stress-[\w-]+|[\w-]{22}\b|\d+")
_MOST_SHAPES, _MOST_CHARACTERS = 20, 300
_SKIPPED_MARKERS = re.compile(rb"Couldn't find leader endpoint for partitions \w*Set\(([^)]*)\)")


def skipped_markers(log: Path) -> set[TopicPartition]:
    """The partitions of which Kafka's coordinator says that it sent them no transaction marker."""
    with log.open("rb") as lines:
        lists = [
            found[1].decode(errors="replace")
            for found in map(_SKIPPED_MARKERS.search, lines)
            if found
        ]
    names = re.findall(r"([\w.-]+)-(\d+)(?:,|$)", ",".join(lists))
    return {TopicPartition(topic, int(index)) for topic, index in names}


def unexplained_errors(log: Path, sizes: list[tuple[int, int]], load: Load) -> list[LoggedError]:
    """One entry for all the lines that differ only in names and numbers, the most frequent first.

    Logs date their lines in many ways, so a line's time is taken from `sizes`, which say how long
    the log was at which time.
    """
    counts: Counter[str] = Counter()
    first: dict[str, tuple[str, float]] = {}
    with log.open("rb") as lines:
        position = lines.seek(sizes[0][1])
        for line, following in pairwise(chain(lines, [b""])):
            index, position = (
                bisect_right(sizes, position, key=lambda s: s[1]),
                position + len(line),
            )
            if index == len(sizes):
                break
            if not _ERROR.search(line, 0, _HEAD_BYTES) or not (found := _ERROR.search(line)):
                continue
            text = found[0].decode(errors="replace").strip()
            # A JVM puts the exception on the next line, which has no level.
            thrown = b"" if _ERROR.search(following, 0, _HEAD_BYTES) else following
            if mistake := _PROGRAMMING_ERROR.search(thrown, 0, _MOST_CHARACTERS):
                text = f"{text[:_HEAD_BYTES]}: {mistake[0].decode(errors='replace').strip()}"
            is_mistake = mistake or _PROGRAMMING_ERROR.search(found[0], 0, _MOST_CHARACTERS)
            if is_mistake or not _is_explained(text, sizes[index - 1][0], sizes[index][0], load):
                counts[shape := _VARYING.sub("", text)[:_MOST_CHARACTERS]] += 1
                at_s = (sizes[index][0] - load.began_ms) / 1000
                first.setdefault(shape, (text[:_MOST_CHARACTERS], round(at_s, 1)))
    return [LoggedError(*first[shape], count) for shape, count in counts.most_common(_MOST_SHAPES)]


def _is_explained(text: str, after_ms: int, before_ms: int, load: Load) -> bool:
    """By what was done at that time or just before, unless that was done to another topic."""
    aftermath_ms = load.deadlines.prompt_s * 1000
    return any(
        each.start_ms <= before_ms
        and after_ms <= each.end_ms + aftermath_ms
        and (not each.topic or load.name not in text or _names(text, each.topic))
        for each in load.disturbances
    )


def _names(text: str, topic: str) -> bool:
    """One topic's name may begin with another's."""
    return re.search(rf"{re.escape(topic)}(?!-?[a-z])", text) is not None
