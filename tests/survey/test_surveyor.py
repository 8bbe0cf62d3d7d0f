"""A probe that fails costs its own feature, unless that is owed."""

import threading
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from tiercheck.kafka.admin import Answer
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, Dialect
from tiercheck.kafka.transport import NoReply
from tiercheck.outcomes import Inconclusive
from tiercheck.targets.survey import surveyor as surveying
from tiercheck.targets.survey.course import _refuse_to_litter
from tiercheck.targets.survey.given import Given
from tiercheck.targets.survey.settings import fit_settings
from tiercheck.targets.survey.surveyor import FeatureProbe, Surveyor
from tiercheck.targets.survey.timers import Chore, Timers
from tiercheck.waiting.deadlines import Deadlines


def surveyor_of(given, shown):
    handle = ClusterHandle("b", "127.0.0.1:1", Dialect(Deadlines(30, 5)))
    context = SimpleNamespace(handle=handle, progress=shown.append)
    return Surveyor(context, given, Timers({}, given, is_foreign=False))


def hang_up():
    raise ConnectionError("it closed the connection")


def test_each_failure_costs_one_feature(monkeypatch):
    monkeypatch.setattr(surveying, "_PROBING_S", 1)
    monkeypatch.setattr(surveying, "_TIDYING_S", 0)
    shown, released = [], threading.Event()
    given = Given(implied=frozenset({Capability.DELETE_RECORDS}))
    surveyor = surveyor_of(given, shown)
    surveyor.run_side_by_side(
        [
            FeatureProbe((Capability.COMPACTION,), lambda: surveyor.found(Capability.COMPACTION)),
            FeatureProbe((Capability.MAX_TIMESTAMP,), hang_up),
            FeatureProbe((Capability.DELETE_RECORDS,), hang_up),
            FeatureProbe((Capability.TIERING,), released.wait),
        ]
    )
    released.set()
    assert surveyor.handle.capabilities == {Capability.COMPACTION, Capability.DELETE_RECORDS}
    assert surveyor.handle.not_found == {
        Capability.MAX_TIMESTAMP: "it closed the connection",
        Capability.DELETE_RECORDS: "it closed the connection",
        Capability.TIERING: "it was not seen within the survey's 60 s",
    }
    assert shown[-1].endswith("tiering")


@pytest.mark.parametrize(
    ("first_topics_s", "throttled_s", "probing_s"), [(20, 0, 37), (50, 0, 29), (20, 15, 52)]
)
def test_the_first_topics_count_against_the_limit_and_throttling_does_not(
    monkeypatch, first_topics_s, throttled_s, probing_s
):
    shown, released = [], threading.Event()
    # A second passes with each report of progress.
    clock = SimpleNamespace(monotonic=lambda: len(shown))
    monkeypatch.setattr(surveying, "time", clock)
    monkeypatch.setattr(surveying, "THROTTLED", throttled := SimpleNamespace(total_s=0))
    monkeypatch.setattr(threading.Thread, "join", lambda *_: None)
    surveyor = surveyor_of(Given(), shown)
    shown += [""] * first_topics_s
    throttled.total_s = throttled_s
    surveyor.run_side_by_side([FeatureProbe((Capability.TIERING,), released.wait)])
    released.set()
    assert len(shown) - first_topics_s == probing_s


def surveyor_with(cluster, **context):
    surveyor = surveyor_of(Given(), [])
    surveyor.cluster = lambda: nullcontext((SimpleNamespace(**context), cluster))
    return surveyor


def test_the_end_of_the_survey_is_no_refusal_of_a_setting():
    def end_while_waiting(*_):
        surveyor.run_side_by_side([])
        surveyor.pause(0)

    wait = SimpleNamespace(poll=end_while_waiting)
    surveyor = surveyor_with(SimpleNamespace(new_name=str), wait=wait)
    with pytest.raises(Inconclusive, match="over"):
        fit_settings(surveyor, {"delete.retention.ms": 0})
    assert surveyor.handle.dialect.setting_limits == ()


def test_a_hang_up_over_an_unknown_topic_does_not_end_the_run():
    topics = set()

    def delete_topics(name):
        if name not in topics:
            raise NoReply("it closed the connection")
        topics.remove(name)
        return [Answer(0)]

    cluster = SimpleNamespace(new_name=str, try_create_bare_topic=lambda name, _: topics.add(name))
    session = SimpleNamespace(allowed_operations=lambda _: None)
    admin = SimpleNamespace(delete_topics=delete_topics)
    _refuse_to_litter(surveyor_with(cluster, session=session, admin=admin))
    assert not topics


def test_a_refusal_ends_what_is_implied_but_not_what_is_declared():
    features = (Capability.TIERING, Capability.COMPACTION)
    surveyor = surveyor_of(Given(has=frozenset(features[:1]), implied=frozenset(features)), [])
    for feature in features:
        surveyor.missed(feature, "it is refused", is_offered=False)
    assert surveyor.handle.capabilities == {Capability.TIERING}


def test_deadlines_follow_only_the_timers_of_what_a_broker_does():
    timers = Timers({Chore.CLEANING: "1000"}, Given(), is_foreign=True)
    assert timers.deadlines(set(Chore)).background_s == 30 + 3 * (30 + 300)
    timers.note_round(Chore.RETENTION, 2)
    assert timers.deadlines({Chore.CLEANING, Chore.RETENTION}).background_s == 30 + 3 * 2
