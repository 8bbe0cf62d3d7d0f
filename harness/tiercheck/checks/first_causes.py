"""Looks for the defect behind a violation, while the check's topics are still there.

A read that goes wrong says little about why. So the log is asked for further evidence, and the
same is tried on a new plain topic: what goes wrong there too has nothing to do with tiering or
compaction. A violation moves to another requirement only on such evidence, and none is dropped.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from tiercheck.checks.cluster import HOUR_MS, Cluster
from tiercheck.checks.context import Context
from tiercheck.checks.log import Log
from tiercheck.checks.writer import TransactionalWriter
from tiercheck.errors import TiercheckError
from tiercheck.kafka.reader import OutOfRange
from tiercheck.outcomes import (
    Inconclusive,
    NotApplicable,
    NotRun,
    PromiseBroken,
    Unsupported,
    Violation,
    attributed_to,
)
from tiercheck.wire.codes import Isolation
from tiercheck.wire.records import Record

_FETCH_IN_A_GAP = "OFF-03"
_READ_BACK = "LOG-02"
_CONTENTS = "LOG-03"
_TIMESTAMPS = "LOG-04"
_LOG_END = "LOG-06"
_ABORTED_RECORDS = "LOG-18"
_OPEN_TRANSACTIONS = "LOG-19"

_MISSING = {"lost-write", "lost-latest-value", "resurrected-key"}
_KINDS_OF_REQUIREMENTS = {_ABORTED_RECORDS: "aborted-read", _OPEN_TRANSACTIONS: "unstable-read"}
_NOT_COMMITTED = {"unexpected-record", *_KINDS_OF_REQUIREMENTS.values()}
_MISREAD = {"changed-record", "changed-offset", "duplicate", "reordered", "corrupt-batch"}
_UNREAD = {"stalled-read", "unreadable-offset", "no-offset-answer"}
# An inquiry that ends in one of these has shown nothing.
_IN_VAIN = (PromiseBroken, Inconclusive, Unsupported, NotRun, NotApplicable, TiercheckError)


class Inquiry:
    """Finds the first causes of one check's violations."""

    def __init__(self, cluster: Cluster, context: Context, *, is_disturbed: bool) -> None:
        """On a disturbed cluster a stall may have spread to any topic, so it is not followed up."""
        self._cluster = cluster
        self._context = context
        self._is_disturbed = is_disturbed
        self._logs = [log for topic in cluster.topics for log in topic.logs if log.ledger.records]

    def first_cause(self, violation: Violation, raised: BaseException | None) -> Violation:
        """The violation that explains this one, or else itself."""
        with suppress(*_IN_VAIN):
            if isinstance(raised, OutOfRange) and (in_a_gap := self._refused_gap(raised)):
                return in_a_gap
        with suppress(*_IN_VAIN):
            violation = self._misstated_end(violation) or violation
        with suppress(*_IN_VAIN):
            violation = self._on_a_plain_topic(violation) or violation
        return violation

    def _refused_gap(self, refusal: OutOfRange) -> Violation | None:
        """Compaction has taken the offset, and all that it had to leave can still be fetched."""
        log = next((log for log in reversed(self._logs) if log.name == refusal.partition), None)
        if log is None or not _only_compaction_removes(log):
            return None
        log_start, kept = log.log_start(), [record.offset for record in live_records(log)]
        following = next((offset for offset in kept if offset >= refusal.offset), None)
        if following is None or not 0 <= refusal.offset < following or kept[0] < log_start:
            return None
        log.fetch(following)
        (violation,) = refusal.violations
        is_moved = log_start > refusal.offset
        moved = f", since compaction has moved log start to {log_start}" if is_moved else ""
        return replace(
            violation,
            observed=violation.observed + moved,
            fields=violation.fields | {"log_start_moved": is_moved},
            requirement=_FETCH_IN_A_GAP,
        )

    def _misstated_end(self, violation: Violation) -> Violation | None:
        """A read up to a log end that is too low misses records, and one too high stalls."""
        for log in self._logs:
            if violation.kind in _MISSING:
                end = log.ledger.records[-1].offset + 1
                is_suspect = log.log_end() < end and {*live_records(log)} <= {*log.scan(None, end)}
            else:
                is_suspect = violation.kind == "stalled-read" and not self._is_disturbed
            if is_suspect and (misstated := log.misstated_end()):
                return misstated
        return None

    def _on_a_plain_topic(self, violation: Violation) -> Violation | None:
        for control, alike in self._controls(violation):
            try:
                control(self._cluster.plain_log())
            except PromiseBroken as error:
                found = error.violations[0]
                if found.requirement is None or found.kind not in alike:
                    return None
                kind = _KINDS_OF_REQUIREMENTS.get(found.requirement, found.kind)
                return replace(found, kind=kind, fields={"topic": "plain"} | found.fields)
        return None

    def _controls(self, violation: Violation) -> Iterator[tuple[Callable[[Log], None], set[str]]]:
        """What to try on a plain topic, and the kinds of violation there that explain this one."""
        kind = violation.kind
        if violation.fields.get("query") == "log-end":
            yield _state_the_log_end, {"wrong-offset-answer"}
        if kind in {*_MISREAD, *_MISSING, "unexpected-record"} or (
            kind in _UNREAD and not self._is_disturbed
        ):
            yield self._read_back, _MISSING | {"changed-record"} if kind in _MISSING else {kind}
        has_transactions = any(isinstance(w, TransactionalWriter) for w in self._context.writers)
        if has_transactions and kind in {*_NOT_COMMITTED, "lost-latest-value", "resurrected-key"}:
            yield self._hide_what_is_not_committed, {"unexpected-record"}

    def _read_back(self, log: Log) -> None:
        for _ in range(2):
            log.write(*log.entries(at_ms=self._cluster.now_ms() - HOUR_MS))
        log.write(*log.entries(1))
        with attributed_to(_READ_BACK):
            read, written = log.read(), log.ledger.records
        requirement = _READ_BACK
        if [record.offset for record in read] == [record.offset for record in written]:
            if {r[2:] for r in read} != {r[2:] for r in written}:
                requirement = _CONTENTS
            elif {r[1:] for r in read} != {r[1:] for r in written}:
                requirement = _TIMESTAMPS
        with attributed_to(requirement):
            log.expect_ledger()

    def _hide_what_is_not_committed(self, log: Log) -> None:
        transaction = self._cluster.transactional_writer()
        log.write(*log.entries(1))
        log.write(*log.entries(), by=transaction)
        with attributed_to(_OPEN_TRANSACTIONS):
            log.expect_ledger(isolation=Isolation.READ_COMMITTED)
        transaction.abort()
        (last,) = log.write(*log.entries(1))
        log.wait.poll("the abort is stable", log.last_stable_offset, lambda at: at > last.offset)
        with attributed_to(_ABORTED_RECORDS):
            log.expect_ledger(isolation=Isolation.READ_COMMITTED)


def live_records(log: Log) -> list[Record]:
    """The latest committed value of each key that is not deleted, which no cleaner may remove."""
    newest = {record.key: record for record in log.ledger.committed}
    return sorted(record for record in newest.values() if record.value is not None)


def _state_the_log_end(log: Log) -> None:
    for _ in range(2):
        log.write(*log.entries())
    if violation := log.misstated_end():
        raise PromiseBroken(replace(violation, requirement=_LOG_END))


def _only_compaction_removes(log: Log) -> bool:
    settings = log.topic.settings()
    policy = settings.get("cleanup.policy") or ""
    limits = {settings.get("retention.ms"), settings.get("retention.bytes")}
    is_tiered = settings.get("remote.storage.enable") == "true"
    return "compact" in policy and not is_tiered and ("delete" not in policy or limits == {"-1"})
