"""Running a check of compaction so that what the cleaner must remove is in the store (CMP-12)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tiercheck.checks.cluster import COMPACTED, KEEP_LOCAL, PAUSE_CLEANING, TIERED, YEAR_MS, Cluster
from tiercheck.checks.compaction.cleaning import alter_if_taken
from tiercheck.checks.expect import expect_subsequence, expect_table, fold, ranges
from tiercheck.checks.log import Log, Topic
from tiercheck.kafka.admin import Answer, Settings
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.outcomes import NotApplicable
from tiercheck.tiering.cold_reads import EVICT
from tiercheck.wire.codes import Isolation
from tiercheck.wire.records import Record

_DELETE_RETENTION = "delete.retention.ms"
# A broker may obey only the ratio, or only the lag.
_NO_CLEANING: Settings = {
    **PAUSE_CLEANING,
    "min.compaction.lag.ms": YEAR_MS,
    "max.compaction.lag.ms": None,
}


def held_tiered_log(cluster: Cluster, settings: Settings | None = None) -> Log:
    """Creates a log that is tiered and compacted, but not cleaned until `release_cleaner`.

    The check is `not-applicable` if the broker does not take `settings` on such a topic.
    """
    log = cluster.create_topic({**TIERED, **COMPACTED, **_no_cleaning(cluster)}).logs[0]
    if settings:
        _require_on_tiered_topic(log.topic, settings)
    return log


def release_cleaner(cluster: Cluster, log: Log) -> None:
    """Lets the cleaner work on a log from `held_tiered_log`."""
    log.topic.alter({key: COMPACTED.get(key) for key in _no_cleaning(cluster)})


def _no_cleaning(cluster: Cluster) -> Settings:
    lacking = {limit.name for limit in cluster.dialect.setting_limits}
    return {key: value for key, value in _NO_CLEANING.items() if key not in lacking}


def _require_on_tiered_topic(topic: Topic, settings: Settings) -> None:
    if not alter_if_taken(topic, settings):
        raise NotApplicable(f"the broker does not take {dict(settings)} on a tiered topic")


def refuse_tiered_compaction(cluster: Cluster) -> None:
    """Makes the broker refuse compaction on tiered topics until the check ends.

    A broker that lacks the capability needs no telling.
    """
    if cluster.has(Capability.TIERED_COMPACTION):
        if not (settings := cluster.dialect.refusal_of_tiered_compaction):
            raise NotApplicable("the broker compacts tiered topics, and cannot be told to refuse")
        cluster.set_broker_defaults(settings)
        cluster.wait.witness(f"the broker was told to refuse, with {settings}")


@contextmanager
def across_tiers(
    cluster: Cluster, *, keep_local: bool = False, removes_records: bool = True
) -> Iterator[Cluster]:
    """A view of the cluster in which every compacted topic is tiered too.

    Its cleaner runs only on what is evicted, or with `keep_local` on what is in both tiers. The
    first such topic must lose a record that had got there, or the check is inconclusive.
    """
    yield (view := _TieringCluster(cluster, keep_local))
    if view.topics:  # or else the broker has refused the check's settings
        first = next(topic for topic in view.topics if isinstance(topic, _TieredTopic))
        if (is_tiered := first.settings().get("remote.storage.enable")) is not None:
            cluster.wait.witness("the compacted topic is tiered", is_tiered == "true")
        if removes_records:
            first.log.prove_rewritten()


class _TieringCluster(Cluster):
    def __init__(self, cluster: Cluster, keep_local: bool) -> None:
        vars(self).update(vars(cluster))  # so that `cluster` undoes what is done through this
        self.topics = []
        self._keep_local = keep_local
        self._wanted: dict[str, Settings] = {}  # by topic

    def try_create_topic(
        self, settings: Settings, *, name: str | None = None, **shape: Any
    ) -> Answer:
        name = name or self.new_name()
        if "compact" in str(settings.get("cleanup.policy")):
            self._wanted[name] = settings
            local = KEEP_LOCAL if self._keep_local else EVICT
            settings = {**settings, "remote.storage.enable": True, **local, **_no_cleaning(self)}
            settings[_DELETE_RETENTION] = COMPACTED[_DELETE_RETENTION]  # until `open_topic`
        return super().try_create_topic(settings, name=name, **shape)

    def open_topic(self, name: str, **shape: Any) -> Topic:
        topic = super().open_topic(name, **shape)
        if (wanted := self._wanted.get(name)) is not None:
            retention = wanted.get(_DELETE_RETENTION, COMPACTED[_DELETE_RETENTION])
            if retention != COMPACTED[_DELETE_RETENTION]:
                _require_on_tiered_topic(topic, {_DELETE_RETENTION: retention})
            self.topics[-1] = _TieredTopic(topic, wanted, _no_cleaning(self), self._keep_local)
        return self.topics[-1]


class _TieredTopic(Topic):
    """The check's settings for the cleaner take effect only once all that is sealed is tiered."""

    def __init__(self, topic: Topic, wanted: Settings, hold: Settings, keep_local: bool) -> None:
        super().__init__(topic.name, 1, topic.segment_bytes, topic._context)
        self.keeps_local = keep_local
        self.log = _TieredLog(self)
        self.logs = [self.log]
        self._hold = hold
        self._cleaning = {key: wanted.get(key) for key in hold}

    def alter(self, settings: Settings) -> None:
        if not settings.keys().isdisjoint(_NO_CLEANING):
            self.log.await_tiering()
            settings = {**self._cleaning, **settings}
        super().alter(settings)
        self._cleaning |= {key: settings[key] for key in self._hold if key in settings}

    @contextmanager
    def cleaning_paused(self) -> Iterator[None]:
        super().alter(self._hold)
        yield
        super().alter(self._cleaning)


class _TieredLog(Log):
    topic: _TieredTopic

    def __init__(self, topic: _TieredTopic) -> None:
        super().__init__(topic, 0, topic._context)
        self._sealed_below = 0
        self._tiered_below = 0
        self._seen_tiered: set[int] = set()  # the offsets of records that reached the store

    def seal(self, **options: Any) -> Record:
        with self.topic.cleaning_paused():
            filler = super().seal(**options)
            self._sealed_below = filler.offset
            self.await_tiering()
        return filler

    def await_tiering(self) -> None:
        """Not while an open transaction holds the upload back."""
        start, end = self._tiered_below, self._sealed_below
        if start < end <= self.last_stable_offset():
            with self.wait.summarised("what was sealed was tiered before the cleaner got to it"):
                if self.topic.keeps_local:
                    self.wait_until_uploaded(end - 1)
                else:
                    self.wait_until_only_remote(end - 1)
            self._seen_tiered.update(r.offset for r in self.scan(max(start, self.log_start()), end))
            self._tiered_below = end

    def prove_rewritten(self) -> None:
        if self.topic.keeps_local:
            self._expect_eviction_to_change_nothing()
        start = self.log_start()
        left = {record.offset for record in self.scan(start, self._tiered_below)}
        removed = sorted(offset for offset in self._seen_tiered - left if offset >= start)
        fact = f"a remote read lacks records that had been tiered: offsets {ranges(removed[:20])}"
        self.wait.witness(fact, bool(removed))

    def _expect_eviction_to_change_nothing(self) -> None:
        """But for what a pass that is still running removes."""
        first = next(self.scan())
        self.wait.witness("the log had kept its local copies", self.is_local(first.offset))
        before = {isolation: self.read(isolation=isolation) for isolation in Isolation}
        self.evict(self._tiered_below - 1)
        after = {isolation: self.read(isolation=isolation) for isolation in Isolation}
        for isolation in Isolation:
            read = f"a {isolation.name.lower()} scan after the eviction"
            expect_subsequence(read, after[isolation], before[isolation])
        committed = Isolation.READ_COMMITTED
        expect_table("a scan after the eviction", fold(after[committed]), fold(before[committed]))
