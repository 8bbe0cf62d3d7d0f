"""A known issue of Kafka's excuses what its cause can explain, and nothing that lies beside it."""

import pytest

from history.support import NOW_MS, TIERED, judged, put, sealed, topic, wrote
from tiercheck.catalogue.known_issues import applicable, known_issues_of, match
from tiercheck.faults.rules import Action, Operation
from tiercheck.history.events import Bounds, Faulted, LookedUp, Trimmed

TRIM = Trimmed(1, low_watermark=1)
ONE_SEGMENT = [topic(TIERED), wrote(put(0)), wrote(put(1)), sealed(2), wrote(put(3)), TRIM]
TWO_SEGMENTS = [topic(TIERED), sealed(0), wrote(put(1)), sealed(2), wrote(put(3)), TRIM]
LATE = LookedUp(NOW_MS, 3, NOW_MS)
GREATEST_IS_REMOTE = [topic(TIERED), wrote(put(0)), sealed(1, age_ms=9)]
GREATEST_IS_REMOTE += [wrote(put(2, age_ms=5)), wrote(put(3, age_ms=7))]
PAST_THE_LIMIT = [topic({**TIERED, "retention.bytes": "8000"}), *map(sealed, range(12))]
TRIMMED_BYTES = "trimmed-segments-count-against-retention-bytes"


def excuse(release, *events):
    issues = applicable(known_issues_of("kafka"), version=release, plugin="")
    (violation,) = judged(*events).violations
    issue = match(issues, violation, violation.requirement)
    return issue and issue.id


@pytest.mark.parametrize(
    ("release", "history", "issue"),
    [
        ("4.4.0", TWO_SEGMENTS, "time-lookup-stops-at-a-removed-match"),
        ("4.4.0", ONE_SEGMENT, None),
        ("3.6.2", TWO_SEGMENTS, "time-lookup-stops-at-a-removed-match"),
        ("3.6.2", ONE_SEGMENT, "time-lookup-skips-a-trimmed-remote-segment"),
    ],
)
def test_a_trimmed_match_excuses_a_late_answer_only_from_another_segment(release, history, issue):
    assert excuse(release, *history, LATE) == issue


def test_a_remote_greatest_timestamp_excuses_only_the_greatest_local_one():
    assert excuse("4.4.0", *GREATEST_IS_REMOTE, LookedUp(-3, 2, NOW_MS - 5))
    assert not excuse("4.4.0", *GREATEST_IS_REMOTE, LookedUp(-3, 3, NOW_MS - 7))


def test_a_trim_excuses_the_loss_of_no_more_than_it_trimmed():
    trimmed = [*PAST_THE_LIMIT, Trimmed(2, low_watermark=2)]
    assert excuse("4.4.0", *trimmed, Bounds(log_start=6)) == TRIMMED_BYTES
    assert excuse("4.4.0", *trimmed, Bounds(log_start=11)) is None
    failing = Faulted(Operation.DELETE, Action.FAIL)
    assert excuse("4.4.0", *trimmed, failing, Bounds(log_start=11)) == TRIMMED_BYTES
