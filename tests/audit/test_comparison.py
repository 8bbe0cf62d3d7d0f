"""Each kind of disagreement between metadata, store and offsets gives one finding."""

from uuid import UUID

import pytest

from tiercheck.audit.comparison import ListedObject, PartitionOffsets, compare
from tiercheck.audit.segments import LogId, SegmentTable
from tiercheck.wire.ids import format_id
from tiercheck.wire.remote_log_metadata import (
    RemoteSegmentId,
    RemoteSegmentMetadata,
    RemoteSegmentUpdate,
    SegmentState,
)

TOPIC = UUID(int=7)
LOG = LogId(format_id(TOPIC), 0)
STARTED, FINISHED, DELETING, DELETED = SegmentState


def segment(number, start, *states):
    name = RemoteSegmentId("orders", TOPIC, 0, UUID(int=number))
    first = RemoteSegmentMetadata(name, start, start + 9, 1, 0, 0, (), 100, STARTED)
    return [first, *(RemoteSegmentUpdate(name, 1, 0, state) for state in states)]


def stored(number, size_bytes=100):
    place = (*LOG, None, format_id(UUID(int=number)), "log")
    return ListedObject(f"key-{number}", size_bytes, "orders", *place)


def found(metadata, objects, log_start=0, local_start=20, uploads=True):
    offsets = PartitionOffsets("orders", log_start, local_start, uploads=uploads)
    partitions = {LOG: offsets} if log_start is not None else {}
    findings = compare(SegmentTable(metadata).logs, objects, partitions, compares_sizes=True)
    spans = ((each.kind, (each.first_offset, each.last_offset)) for each in findings)
    return [(kind, None if span == (None, None) else span) for kind, span in spans]


FIRST, SECOND = segment(1, 0, FINISHED), segment(2, 10, FINISHED)
FAILED = segment(3, 20, DELETING, DELETED)
BOTH = [stored(1), stored(2)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((FIRST + SECOND, BOTH), []),
        ((FIRST + SECOND, BOTH, 5), []),
        ((FIRST + SECOND + segment(3, 5, FINISHED), [*BOTH, stored(3)]), []),
        ((segment(1, 0, FINISHED, DELETING, DELETED) + SECOND, [stored(2)], 10), []),
        ((FIRST + SECOND, [stored(2)]), [("missing-object", (0, 9))]),
        ((FIRST + SECOND, [*BOTH, stored(9)]), [("orphan-object", None)]),
        ((segment(3, 0) + FIRST + SECOND, [*BOTH, stored(3)]), [("orphan-object", (None, 9))]),
        ((SECOND, [stored(2)]), [("offset-gap", (0, 9))]),
        ((FIRST, [stored(1)]), [("offset-gap", (10, 19))]),
        ((FIRST + SECOND + segment(3, 20), BOTH), [("stalled-upload", (20, 29))]),
        ((FIRST + SECOND, BOTH, 10), [("stuck-deletion", (0, 9))]),
        ((segment(1, 0, DELETING, FINISHED) + SECOND, BOTH, 10), [("stuck-deletion", (0, 9))]),
        ((FIRST, [stored(1)], None), [("orphan-object", (None, 9))]),
        ((FIRST, None, None), [("stuck-deletion", (0, 9))]),
        ((FIRST + SECOND, None), []),
        ((SECOND, None), [("offset-gap", (0, 9))]),
        ((FIRST + SECOND + FAILED + segment(4, 20), BOTH), [("stalled-upload", (20, 29))]),
        ((FIRST + SECOND + FAILED, BOTH), [("stalled-upload", (20, 29))]),
        ((FIRST + SECOND + FAILED + segment(4, 20, FINISHED), [*BOTH, stored(4)]), []),
        ((FIRST + SECOND + FAILED, BOTH, 0, 20, False), []),
        ((FIRST + SECOND, [stored(1, 0), stored(2)]), [("damaged-object", (0, 9))]),
    ],
)
def test_one_cause_gives_one_finding(arguments, expected):
    assert found(*arguments) == expected
