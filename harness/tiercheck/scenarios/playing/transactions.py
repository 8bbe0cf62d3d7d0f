"""A scenario's transactional producers. A transaction may span partitions and topics."""

from collections import defaultdict
from functools import partial
from itertools import count
from typing import NamedTuple

from tiercheck.history.events import Ended, Goal, Misstep, Misstepped, RequestOutcome
from tiercheck.kafka.probe import ProducerAnswer
from tiercheck.outcomes import Inconclusive
from tiercheck.scenarios.playing.client import ScenarioClient
from tiercheck.scenarios.playing.partitions.records import RecordMaker
from tiercheck.scenarios.playing.partitions.writing import RawProducer, Writing
from tiercheck.scenarios.steps import Transact
from tiercheck.waiting.waits import Expired, at_least
from tiercheck.wire.batches import ProducerStamp
from tiercheck.wire.codes import Isolation, OffsetQuery
from tiercheck.wire.compression import Codec


class _End(NamedTuple):
    stamp: ProducerStamp
    commit: bool
    bumps_epoch: bool


class Transactions:
    """Begins, writes in and ends transactions."""

    def __init__(self, client: ScenarioClient, maker: RecordMaker) -> None:
        self._client = client
        self._maker = maker
        self._numbers = count()
        self._producers: dict[int, RawProducer] = {}
        self._partitions: defaultdict[int, list[Writing]] = defaultdict(list)  # of the open ones
        self._last_ends: dict[int, _End] = {}

    def transact(self, step: Transact, writing: Writing) -> None:
        """Writes in the producer's transaction, and ends that if the step says so."""
        is_kafkas = self._client.follows_kafka
        for _ in range(step.times):
            if step.records:
                producer = self._taking_in(writing, step.producer)
                writing.send(
                    self._maker.batch_of(step.records), producer, Codec[step.codec.upper()]
                )
            if step.then != "leave-open":
                self._end(
                    step.producer,
                    commit=step.then == "commit",
                    fences=step.then == "fence" and is_kafkas,
                    bumps_epoch=step.bumps_epoch and is_kafkas,
                )

    def end_all(self, *, commit: bool) -> None:
        """Ends every open transaction."""
        for number in self._producers:
            self._end(number, commit=commit)

    def begin_anew(self) -> None:
        """Lets a new topic begin with new producers. No transaction may be open."""
        self._producers.clear()
        self._last_ends.clear()

    def end_again(self, number: int) -> None:
        """Repeats the producer's last EndTxn, if there is a way that the broker must refuse."""
        client, last = self._client, self._last_ends.get(number)
        if last is None or not client.follows_kafka:
            return
        producer, start_ms = self._producers[number], client.now_ms()
        is_open, has_new_epoch = producer.transaction is not None, producer.stamp != last.stamp
        if is_open != has_new_epoch or last.bumps_epoch != has_new_epoch:
            return
        again = last if is_open else last._replace(commit=not last.commit)
        error = self._send_end(producer, again).error
        request = Misstep.LATE_END if is_open else Misstep.CONTRARY_END
        client.record(Misstepped, start_ms, request=request, error=error)
        if not error:
            raise Inconclusive(f"the broker accepted {request}")

    def _taking_in(self, writing: Writing, number: int) -> RawProducer:
        client, partition = self._client, writing.recorder.partition
        name = f"{client.testbed.topic}-{number}"
        if number not in self._producers:
            started = client.persist("InitProducerId", partial(client.probe.init_producer, name))
            writing.require("InitProducerId", started.error)
            self._producers[number] = RawProducer(started.stamp, name)
        producer = self._producers[number]
        if writing not in self._partitions[number]:
            add = partial(client.probe.add_to_transaction, name, producer.stamp, partition)
            error = client.persist("AddPartitionsToTxn", add).error
            writing.require("AddPartitionsToTxn", error, producer)
            self._partitions[number].append(writing)
            if producer.transaction is None:
                producer.transaction = next(self._numbers)
        return producer

    def _end(
        self, number: int, *, commit: bool, fences: bool = False, bumps_epoch: bool = False
    ) -> None:
        client, producer = self._client, self._producers.get(number)
        if producer is None or (transaction := producer.transaction) is None:
            return
        partitions = self._partitions.pop(number)
        for writing in partitions:
            writing.reading.look_behind_obstacles()
        start_ms, ended = client.now_ms(), {"transaction": transaction, "commit": commit}
        ends = [writing.reading.ask(OffsetQuery.LOG_END) for writing in partitions]
        for writing in partitions:
            writing.recorder.record(Ended, start_ms, outcome=RequestOutcome.UNKNOWN, **ended)
        self._last_ends.pop(number, None)
        if fences:
            start_anew = partial(client.probe.init_producer, producer.transactional_id)
            answer = client.persist("InitProducerId", start_anew)
        else:
            self._last_ends[number] = _End(producer.stamp, commit, bumps_epoch)
            answer = self._send_end(producer, self._last_ends[number])
        partitions[0].require("the end of a transaction", answer.error, producer)
        producer.transaction = None
        producer.take_stamp(answer.stamp)
        for writing, end in zip(partitions, ends, strict=True):
            if not client.follows_kafka:
                if _await_stability(writing, transaction):
                    writing.recorder.record(Ended, start_ms, **ended)
            elif _await_marker(writing, transaction, end):
                writing.recorder.record(Ended, start_ms, marker_offset=end, **ended)

    def _send_end(self, producer: RawProducer, end: _End) -> ProducerAnswer:
        probe, name = self._client.probe, producer.transactional_id or ""

        def send() -> ProducerAnswer:
            if end.bumps_epoch:
                return probe.end_transaction_and_bump(name, end.stamp, commit=end.commit)
            answer = probe.end_transaction(name, end.stamp, commit=end.commit)
            return ProducerAnswer(answer.error, end.stamp)

        return self._client.persist("EndTxn", send)


def _await_marker(writing: Writing, transaction: int, end: int) -> bool:
    recorder, log_end = writing.recorder, partial(writing.reading.ask, OffsetQuery.LOG_END)
    try:
        recorder.wait.poll("the marker is written", log_end, at_least(end + 1))
    except Expired:
        # After a crash, a transaction without a record may be ended without a marker.
        log = recorder.log
        if log.chaos.stops and log.ledger.transactions[transaction].first_offset is None:
            return False
        raise
    return True


def _await_stability(writing: Writing, transaction: int) -> bool:
    """A marker may take no offset or several, so only the last stable offset shows the end."""
    recorder, ask = writing.recorder, partial(writing.reading.ask, OffsetQuery.LOG_END)
    owed = min(recorder.log.ledger.stable_end_without(transaction), ask())
    observe = partial(ask, Isolation.READ_COMMITTED)
    return recorder.await_goal(Goal.STABILITY, owed, observe, at_least(owed))
