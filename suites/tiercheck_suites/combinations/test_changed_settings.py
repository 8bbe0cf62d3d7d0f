"""CFG-14: a setting governs as it stands now, wherever it was set, changed or deleted.

Each setting is judged by what it makes the broker do, since DescribeConfigs may show a value that
the broker's logs and threads never took up.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import pytest

from tiercheck.api import (
    COMPACTED,
    DAY_MS,
    HOUR_MS,
    KEEP_LOCAL,
    MINUTE_MS,
    PAUSE_CLEANING,
    PLAIN,
    TIERED,
    Capability,
    Cluster,
    Control,
    Log,
    Settings,
    Waits,
    disruptive,
    expect,
    full_profile,
    let_cleaner_run,
    let_expiry_run,
    needs,
    only_if_owed,
    own_cluster,
    requirement,
    tombstone,
)
from tiercheck_suites.either_tier import let_retention_run
from tiercheck_suites.superseding import overwrite

pytestmark = [
    needs(Control.BROKER_SETTINGS, Control.UPLOADS, Capability.LOCAL_START, Capability.SEGMENTS),
    needs(Capability.TIERING, Capability.COMPACTION),
]

_AGE_MS = 2 * DAY_MS  # above each acting limit, and below each neutral one and each default
_LONG_MS = 5 * DAY_MS
_IN_BOTH_TIERS: Settings = {**TIERED, **KEEP_LOCAL, "local.retention.ms": -2}
_UNRELATED_LIMIT_BYTES = 1_500_000
_ROUNDS = 3
_ACTING_FILE = {"log.retention.minutes": DAY_MS // MINUTE_MS, "log.roll.hours": DAY_MS // HOUR_MS}

# Gives the broker some work on a log, and returns what tells whether that is done.
_Trial = Callable[[Log], Callable[[], bool]]


def _old_segment(start_of: Callable[[Log], int], log: Log) -> Callable[[], bool]:
    segment = log.write_segment(log.entries(1, at_ms=log.wait.clock.now_ms() - _AGE_MS))
    return lambda: start_of(log) > segment.last_offset


def _old_active_segment(log: Log) -> Callable[[], bool]:
    log.seal()
    (old,) = log.write(*log.entries(1, at_ms=log.wait.clock.now_ms() - _AGE_MS))
    log.write(*log.entries(1))
    return lambda: log.last_tiered() >= old.offset


def _superseded_record(log: Log, age_ms: int = 0, fillers: int = 1) -> Callable[[], bool]:
    older, _ = overwrite(log, "key", at_ms=log.wait.clock.now_ms() - age_ms)
    for _ in range(fillers):
        log.seal()
    return lambda: not log.still_holds([older])


def _cleaned_tombstone(log: Log) -> Callable[[], bool]:
    deletion = log.write(tombstone(f"key {len(log.ledger.records)}"))
    log.run_cleaner()

    def is_gone_after_a_pass() -> bool:
        log.run_cleaner()
        return not log.still_holds(deletion)

    return is_gone_after_a_pass


class _Setting(NamedTuple):
    """The `acting` value turns the outcome of the trial round. The `neutral` one does not."""

    name: str
    broker_name: str
    acting: str | int
    neutral: str | int
    topic: Settings
    trial: _Trial
    holds_work_back: bool = False


_expiry, _eviction = partial(_old_segment, Log.log_start), partial(_old_segment, Log.local_start)
_AGE_LIMIT = _Setting("retention.ms", "log.retention.ms", DAY_MS, _LONG_MS, PLAIN, _expiry)
_SIZE_LIMIT = _Setting("retention.bytes", "log.retention.bytes", 1, 2**30, PLAIN, _expiry)
_ROLL = _Setting("segment.ms", "log.roll.ms", DAY_MS, _LONG_MS, _IN_BOTH_TIERS, _old_active_segment)
_OF_RETENTION = [
    _AGE_LIMIT,
    _SIZE_LIMIT,
    _AGE_LIMIT._replace(topic={**_IN_BOTH_TIERS, **TIERED}),
    _SIZE_LIMIT._replace(topic={**_IN_BOTH_TIERS, **TIERED}),
    _ROLL,
    _Setting(
        "local.retention.ms", "log.local.retention.ms", HOUR_MS, -2, _IN_BOTH_TIERS, _eviction
    ),
    _Setting(
        "local.retention.bytes", "log.local.retention.bytes", 1, -2, _IN_BOTH_TIERS, _eviction
    ),
]
_OF_COMPACTION = [
    _Setting(
        "cleanup.policy", "log.cleanup.policy", "compact", "delete", COMPACTED, _superseded_record
    ),
    _Setting(
        "min.compaction.lag.ms",
        "log.cleaner.min.compaction.lag.ms",
        HOUR_MS,
        0,
        COMPACTED,
        _superseded_record,
        holds_work_back=True,
    ),
    _Setting(
        "max.compaction.lag.ms",
        "log.cleaner.max.compaction.lag.ms",
        DAY_MS,
        _LONG_MS,
        {**COMPACTED, **PAUSE_CLEANING},
        partial(_superseded_record, age_ms=_AGE_MS),
    ),
    _Setting(
        "min.cleanable.dirty.ratio",
        "log.cleaner.min.cleanable.ratio",
        1,
        0,
        COMPACTED,
        partial(_superseded_record, fillers=3),  # which outweigh the clean part, as by default
        holds_work_back=True,
    ),
    _Setting(
        "delete.retention.ms",
        "log.cleaner.delete.retention.ms",
        1,
        _LONG_MS,
        COMPACTED,
        _cleaned_tombstone,
    ),
]
_TABLES = pytest.mark.parametrize(
    "settings", [_OF_RETENTION, _OF_COMPACTION], ids=["retention", "compaction"]
)


def _let_plain_retention_run(cluster: Cluster) -> None:
    let_retention_run(cluster, {"retention.ms": HOUR_MS})


class _Subjects:
    """A topic for each setting, which has an override of every other."""

    def __init__(self, cluster: Cluster, settings: Sequence[_Setting]) -> None:
        self._cluster = cluster
        self._settings = settings
        self._logs: dict[Log, _Setting] = {}
        self._undone: dict[Log, Callable[[], bool]] = {}
        self.add_topics()

    def add_topics(self) -> None:
        for each in self._settings:
            self._logs[self._cluster.create_topic({**each.topic, each.name: None}).logs[0]] = each

    def for_brokers(self, acting: bool | None) -> Settings:
        """The acting or the neutral values, or with None what deletes them."""
        return {each.broker_name: _value(each, acting) for each in self._settings}

    def set_on_topics(self, acting: bool | None) -> None:
        for log, each in self._logs.items():
            log.topic.alter({each.name: _value(each, acting)})

    def change_something_else(self) -> None:
        for limit_bytes in (_UNRELATED_LIMIT_BYTES, _UNRELATED_LIMIT_BYTES + 1):
            self._cluster.set_broker_defaults({"message.max.bytes": limit_bytes})
        for log in self._logs:
            log.topic.alter({"max.message.bytes": _UNRELATED_LIMIT_BYTES})

    def expect_after(self, after: str, *, acting: bool) -> None:
        """Every topic behaves as under the acting values, or else as under the neutral ones."""
        wait = self._cluster.wait
        with wait.summarised(f"{len(self._logs)} topics obeyed their settings after {after}"):
            self._let_broker_run()  # a change is acknowledged before it is applied
            due = [log for log, each in self._logs.items() if acting != each.holds_work_back]
            self._undone = {log: done for log, done in self._undone.items() if log not in due}
            self._expect_undone(after)
            trials = {log: each.trial(log) for log, each in self._logs.items()}
            for log in due:
                name = self._logs[log].name
                promise = f"after {after}, the broker does the work that {name} calls for"
                wait.for_promise("setting-ignored", promise, trials.pop(log), setting=name)
            self._undone = trials
            if trials:
                self._let_broker_run()
                self._expect_undone(after)

    def _expect_undone(self, after: str) -> None:
        for log, is_done in self._undone.items():
            name = self._logs[log].name
            expected = f"{name} to keep the broker from its work after {after}"
            expect(not is_done(), "setting-ignored", expected, "it was done", setting=name)

    def _let_broker_run(self) -> None:
        if self._settings is _OF_COMPACTION:
            let_cleaner_run(self._cluster)
        else:
            let_expiry_run(self._cluster)  # which needs uploads and local retention too


def _value(setting: _Setting, acting: bool | None) -> str | int | None:
    return None if acting is None else setting.acting if acting else setting.neutral


@requirement("CFG-14")
@full_profile
@disruptive
@_TABLES
def test_a_default_governs_until_it_is_changed_or_deleted(
    cluster: Cluster, settings: Sequence[_Setting]
) -> None:
    subjects = _Subjects(cluster, settings)
    cluster.set_broker_defaults(subjects.for_brokers(acting=False))
    cluster.set_broker_defaults(subjects.for_brokers(acting=True))
    subjects.add_topics()
    subjects.expect_after("the defaults were set twice", acting=True)
    subjects.change_something_else()
    subjects.expect_after("another setting was changed", acting=True)
    cluster.set_broker_defaults(subjects.for_brokers(None))
    subjects.expect_after("the defaults were deleted", acting=False)


@requirement("CFG-14")
@full_profile
@disruptive
@_TABLES
def test_the_nearest_of_topic_node_and_cluster_governs(
    cluster: Cluster, settings: Sequence[_Setting]
) -> None:
    subjects = _Subjects(cluster, settings)
    subjects.set_on_topics(acting=False)
    cluster.set_broker_defaults(subjects.for_brokers(acting=True))
    subjects.change_something_else()
    subjects.expect_after("the defaults were changed under an override", acting=False)
    subjects.set_on_topics(None)
    subjects.expect_after("the topic's override was deleted", acting=True)
    cluster.set_node_settings(subjects.for_brokers(acting=False))
    subjects.expect_after("the node was given its own value", acting=False)
    cluster.set_node_settings(subjects.for_brokers(None))
    subjects.expect_after("the node's own value was deleted", acting=True)


@requirement("CFG-14")
@needs(Control.RESTART)
@full_profile
@disruptive
def test_settings_outlast_a_restart(cluster: Cluster) -> None:
    tables = [_Subjects(cluster, settings) for settings in (_OF_RETENTION, _OF_COMPACTION)]
    overriders = [_Subjects(cluster, settings) for settings in (_OF_RETENTION, _OF_COMPACTION)]
    for subjects in overriders:
        subjects.set_on_topics(acting=False)
        cluster.set_broker_defaults(subjects.for_brokers(acting=True))
        subjects.expect_after("the defaults were set under an override", acting=False)
    cluster.restart()
    for followers, subjects in zip(tables, overriders, strict=True):
        subjects.expect_after("a restart, with an override", acting=False)
        followers.expect_after("a restart", acting=True)
        cluster.set_broker_defaults(followers.for_brokers(None))
        followers.expect_after("defaults from before a restart were deleted", acting=False)


@requirement("CFG-14")
@full_profile
@own_cluster(_ACTING_FILE)
def test_the_file_governs_in_any_unit_until_it_is_overridden(cluster: Cluster) -> None:
    subjects = _Subjects(cluster, [_AGE_LIMIT, _ROLL])
    subjects.change_something_else()
    subjects.expect_after("another setting was changed", acting=True)
    cluster.set_broker_defaults(subjects.for_brokers(acting=False))
    subjects.expect_after("the file was overridden", acting=False)
    cluster.set_broker_defaults(subjects.for_brokers(None))
    subjects.expect_after("the override was deleted", acting=True)


@requirement("CFG-14")
@needs(Control.RESTART)
@full_profile
@own_cluster(_ACTING_FILE)
def test_an_overridden_limit_in_the_file_removes_nothing_at_a_start(cluster: Cluster) -> None:
    cluster.set_broker_defaults({_AGE_LIMIT.broker_name: _AGE_LIMIT.neutral})
    log = cluster.plain_log({_AGE_LIMIT.name: None})
    _let_plain_retention_run(cluster)  # a change is acknowledged before it is applied
    has_expired = _expiry(log)
    for when in ("while it runs", "as it starts"):
        if when == "as it starts":
            cluster.restart()
        _let_plain_retention_run(cluster)
        expected = f"the broker to keep what only the file's log.retention.minutes expires, {when}"
        expect(not has_expired(), "setting-ignored", expected, "it is gone", when=when)


def _remote_read(cluster: Cluster, log: Log) -> Callable[[], bool]:
    return lambda: bool(cluster.probe.fetch({log.name: 0}, max_wait_ms=50)[log.name].batches)


def _sealed_segment(log: Log) -> Callable[[], bool]:
    segment = log.write_segment(log.entries(1))
    return lambda: log.last_tiered() >= segment.last_offset


@requirement("CFG-14")
@needs(Control.RESTART)
@only_if_owed("ISO-06")
@full_profile
@disruptive
def test_the_pace_of_background_work_follows_its_settings(cluster: Cluster, wait: Waits) -> None:
    """Under each of these values the broker may finish what it has begun, and little more."""
    cleaned, uploaded, remote = cluster.compacted_log(), cluster.tiered_log(), cluster.tiered_log()
    remote.fill_remote(1)
    brakes = {
        "log.cleaner.backoff.ms": (HOUR_MS, partial(_superseded_record, cleaned)),
        "remote.log.manager.copy.max.bytes.per.second": (1, partial(_sealed_segment, uploaded)),
        "remote.log.manager.fetch.max.bytes.per.second": (
            1,
            partial(_remote_read, cluster, remote),
        ),
    }

    def expect_braked(after: str) -> None:
        rounds_done = dict.fromkeys(brakes, 0)
        for _ in range(_ROUNDS):
            trials = {name: trial() for name, (_, trial) in brakes.items()}
            _let_plain_retention_run(cluster)  # which none of them slows
            _let_plain_retention_run(cluster)
            for name, is_done in trials.items():
                rounds_done[name] += is_done()
        for name, done in rounds_done.items():
            expected = f"{name}={brakes[name][0]} to hold the broker back after {after}"
            observed = f"it did its work in each of {_ROUNDS} rounds"
            expect(done < _ROUNDS, "setting-ignored", expected, observed, setting=name, after=after)

    cluster.set_broker_defaults({name: value for name, (value, _) in brakes.items()})
    expect_braked("it was set")
    cluster.restart()
    remote.fetch(0)  # so that no later fetch is empty only because the broker is starting
    expect_braked("a restart")
    cluster.set_broker_defaults(dict.fromkeys(brakes))
    for name, (_, trial) in brakes.items():
        promise = f"the broker is back at its pace once {name} is deleted"
        wait.for_promise("setting-ignored", promise, trial(), setting=name, after="its deletion")
