"""Which of the broker's logged errors a fault explains."""

from types import SimpleNamespace

import pytest

from tiercheck.stress.broker_log import skipped_markers, unexplained_errors
from tiercheck.stress.load import Disturbance


@pytest.mark.parametrize(
    ("faulted", "logged", "listed"),
    [
        ("", "ERROR no copy of a.stress-tiered-1\njava.io.IOException: injected", ""),
        ("a.stress-tiered", "ERROR no copy of a.stress-tiered-1", ""),
        ("a.stress-tiered", "ERROR no copy of a.stress-tiered-aged-1", "tiered-aged-1"),
        ("", "ERROR in a task\njava.lang.NullPointerException: log", "task: NullPointerException"),
    ],
)
def test_a_fault_explains_neither_another_topic_nor_a_mistake(tmp_path, faulted, logged, listed):
    (log := tmp_path / "broker.log").write_text(logged + "\n")
    load = SimpleNamespace(
        name="a.stress",
        began_ms=0,
        deadlines=SimpleNamespace(prompt_s=1),
        disturbances=[Disturbance("uploads fail", 0, 100, faulted)],
    )
    errors = unexplained_errors(log, [(0, 0), (50, log.stat().st_size)], load)
    assert [listed in error.line for error in errors] == [True] * bool(listed)


def test_the_partitions_that_got_no_marker_are_read_from_kafkas_line(tmp_path):
    (log := tmp_path / "broker.log").write_text(
        "INFO Couldn't find leader endpoint for partitions Set(a.b-c-3, a-1-11) while trying\n"
        "INFO Removed fetcher for partitions Set(other-1)\n"
        "INFO Couldn't find leader endpoint for partitions HashSet(d-0) while trying\n"
    )
    assert skipped_markers(log) == {("a.b-c", 3), ("a-1", 11), ("d", 0)}
