"""A probe that fails costs its own feature, unless that is owed."""

import threading
from types import SimpleNamespace

from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, Dialect
from tiercheck.targets.survey import surveyor as surveying
from tiercheck.targets.survey.given import Given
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
