"""Plays one round: its topics, its load, its faults and its closing."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from tiercheck.errors import TargetUnavailable
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.kafka.permissions import Forbidden
from tiercheck.kafka.transport import BadReply
from tiercheck.outcomes import Inconclusive, PromiseBroken, Violation
from tiercheck.report.model import FaultSpan, LoadReport
from tiercheck.stress.broker_log import unexplained_errors
from tiercheck.stress.clients import administrators, consumers, readers
from tiercheck.stress.clients.producers import StressProducer
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.clients.topics import Topics
from tiercheck.stress.closing.goals import patience_s
from tiercheck.stress.closing.quotas import try_quotas
from tiercheck.stress.closing.settling import Settling
from tiercheck.stress.closing.store import await_idleness, compare_with_metadata, count_leftovers
from tiercheck.stress.judging.exercised import Observations, StressWitness
from tiercheck.stress.leaders import watch_leaders
from tiercheck.stress.load import Load
from tiercheck.stress.monitor import Monitor
from tiercheck.stress.nemesis import Nemesis
from tiercheck.stress.plan import ClientKind, ClientPlan
from tiercheck.stress.scheduling import Scheduler, Steps, ThreadScheduler, TurnScheduler
from tiercheck.stress.upgrading import RollingUpgrade

_Client = Callable[[Load, ClientPlan], Steps[None]]

_RAW_CLIENTS: dict[ClientKind, _Client] = {
    ClientKind.PRODUCER: lambda load, client: StressProducer(load, client).run(),
    ClientKind.TRANSACTIONAL_PRODUCER: lambda load, client: StressProducer(load, client).run(),
    ClientKind.TAILING_READER: readers.tail,
    ClientKind.GROUP_MEMBER: readers.be_a_member,
    ClientKind.SEEKING_READER: readers.replay,
    ClientKind.RAW_READER: readers.replay,
    ClientKind.OFFSET_WATCHER: readers.watch_offsets,
    ClientKind.ADMINISTRATOR: administrators.administer,
    ClientKind.RECREATOR: administrators.recreate,
}
_LIVE_CLIENTS = _RAW_CLIENTS | {
    ClientKind.TAILING_READER: consumers.tail,
    ClientKind.GROUP_MEMBER: consumers.be_a_member,
    ClientKind.SEEKING_READER: consumers.seek,
}
_LONGEST_UPGRADE_S = 600
_OVERTIME_IN_PATIENCES = 4
_LAST_REQUESTS_IN_PATIENCES = 8


class Round:
    """Call `play`. The history is then in the load's spool, as far as it could be played."""

    def __init__(self, load: Load, log: Path | None, tell: Callable[[str], None]) -> None:
        self.load = load
        self.seen = Observations()
        self.abandoned = ""  # why it could not be played to its end
        self._log, self._tell = log, tell
        self._monitor = Monitor(load, log, tell)
        self._scheduler: Scheduler = ThreadScheduler()
        if load.context is None:
            self._scheduler = TurnScheduler(load.clock, load.plan.seed)
        self._loaded_s = 0.0
        self._acknowledged = 0

    def play(self, *, is_last: bool = True) -> None:
        """Returns when every client has ended. Its topics may stay only if the cluster goes too."""
        with closing(RawClient(self.load, "director")) as raw:
            try:
                self._scheduler.run(self._direct(raw))
            except (Inconclusive, TargetUnavailable, PromiseBroken) as error:
                self.abandoned = str(error)
                for violation in _certain_violations(error):
                    self.seen.add(violation)
            finally:
                self._monitor.note_log_size()
                if self.load.handle.is_foreign or not is_last:
                    self._tidy_up(raw)

    def report(self, title: str) -> LoadReport:
        """What the page shows of the round."""
        load, sizes = self.load, self._monitor.log_sizes
        now_ms = load.clock.now_ms()

        def seconds(at_ms: float) -> float:
            return round((min(at_ms, now_ms) - load.began_ms) / 1000, 2)

        return LoadReport(
            title=title,
            seed=load.plan.seed,
            seconds=round(self._loaded_s, 1),
            topics=len(load.plan.topics),
            partitions=len(load.spool.partitions()),
            clients=len(load.plan.clients),
            acknowledged=self._acknowledged,
            read=load.totals["read"],
            rate_cap_per_s=load.plan.records_per_s,
            samples=tuple(self._monitor.samples),
            faults=tuple(
                FaultSpan(each.what, seconds(each.start_ms), seconds(each.end_ms))
                for each in load.disturbances
                if each.is_fault
            ),
            unexplained_errors=tuple(
                unexplained_errors(self._log, sizes, load) if self._log and sizes else ()
            ),
        )

    def _direct(self, raw: RawClient) -> Steps[None]:
        load, scheduler = self.load, self._scheduler
        scheduler.start("monitor", self._monitor.run())
        if load.handle.is_foreign:
            reason = "stress puts a size limit on a tiered topic only on a lone node of its own"
            load.out_of_reach[StressWitness.EXPIRY_BY_SIZE] = reason
            load.node_count = len((yield from raw.until("it lists its nodes", raw.session.nodes)))
        self._tell("creating topics")
        for turn, topic in enumerate(each for each in load.plan.topics if each.is_shared):
            yield from Topics(raw).create(topic, turn)
        if load.node_count > 1:
            scheduler.start("leaders", watch_leaders(load))
        yield from self._load_the_broker()
        if not load.handle.offers(Control.UPGRADE):  # under which no process runs for long
            self._monitor.judge_resources(self.seen)
        yield from Settling(raw, self._tell).run()
        if not load.handle.is_foreign and load.handle.offers(Capability.TIERING):
            self._tell("comparing the store with its metadata")
            yield from await_idleness(load, self.seen)
            yield from count_leftovers(load)
            yield from compare_with_metadata(raw, self.seen)
            self._tell("trying the quotas")
            yield from try_quotas(raw, self.seen)

    def _load_the_broker(self) -> Steps[None]:
        load, scheduler, clock = self.load, self._scheduler, self.load.clock
        kinds = _RAW_CLIENTS if load.context is None else _LIVE_CLIENTS
        upgrades = load.handle.offers(Control.UPGRADE)
        nemesis = RollingUpgrade(load) if upgrades else Nemesis(load)
        clients = {
            str(client): kinds[client.kind](load, client)
            for client in load.plan.clients
            if load.shared() or client.kind is ClientKind.RECREATOR
        }
        clients["nemesis"] = nemesis.run()
        began_s, load.began_ms, self._monitor.is_sampling = (
            clock.monotonic_s(),
            clock.now_ms(),
            True,
        )
        for name, steps in clients.items():
            scheduler.start(name, steps)
        yield from load.rest(load.plan.seconds / load.beat_s)
        # A slow host may not have got to all that the requirements rest on.
        overtime_s = _OVERTIME_IN_PATIENCES * patience_s(load) + upgrades * _LONGEST_UPGRADE_S
        yield from load.rest(
            (overtime_s if load.context else load.plan.seconds) / load.beat_s,
            unless=lambda: not nemesis.owed and (upgrades or self._monitor.has_steady_stretch),
        )
        yield from load.rest(
            patience_s(load) / load.beat_s, unless=lambda: not self._idle_clients()
        )
        load.is_ending, self._monitor.is_sampling = True, False
        self._loaded_s, self._acknowledged = (
            clock.monotonic_s() - began_s,
            load.totals["acknowledged"],
        )
        self._tell("healing, and ending the clients")
        deadline_s = clock.monotonic_s() + _LAST_REQUESTS_IN_PATIENCES * patience_s(load)
        while busy := sorted(name for name in clients if name in scheduler.running):
            if clock.monotonic_s() > deadline_s:
                raise Inconclusive(f"{', '.join(busy)} got no answer to a last request")
            yield load.beat_s / 4
        if idle := self._idle_clients():
            load.doubts.append(f"{', '.join(idle)} could write or read no record")

    def _idle_clients(self) -> list[str]:
        """The raw requests of the closing would supply every witness without these."""
        return sorted(self.load.idle_clients.copy()) if self.load.context else []

    def _tidy_up(self, raw: RawClient) -> None:
        load = self.load
        with suppress(TargetUnavailable, Forbidden):
            raw.admin.begin_deletion(*{*map(load.topic_name, load.plan.topics), *load.topic_ids})
            for group in {readers.group_of(load, client)[0] for client in load.plan.clients}:
                raw.admin.delete_group(group)


def _certain_violations(ending: Exception) -> list[Violation]:
    """No fault explains a reply that cannot be decoded, as it does one that never comes."""
    if isinstance(ending, PromiseBroken):
        return [each for each in ending.violations if each.requirement]
    return [ending.violation] if isinstance(ending, BadReply) and ending.violation else []
