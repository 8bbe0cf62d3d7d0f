"""Puts a step among those that give it something to act on, and that would show what it did."""

from msgspec.structs import replace

from tiercheck.checks.cluster import YEAR_MS
from tiercheck.faults.rules import Action, Operation
from tiercheck.history.policy import BROKER_DEFAULT, INHERITED
from tiercheck.scenarios import steps
from tiercheck.scenarios.drawing.opening import Opening
from tiercheck.scenarios.drawing.records import for_a_producer
from tiercheck.scenarios.drawing.single_steps import StepDraws
from tiercheck.scenarios.drawing.topics import (
    END_TIERING,
    KEEP_LOCAL,
    NO_LIMITS,
    RESUME_COPYING,
)
from tiercheck.scenarios.steps import Anchor, Position, Put, Step

Phrase = tuple[Step, ...]

_SEAL, _EVICT, _CLEAN, _HEAL = steps.Seal(), steps.Evict(), steps.Clean(), steps.Heal()
_READ, _COMMITTED = steps.Read(), steps.Read("read_committed")
_WRITE, _EXPIRE, _APPLIED = steps.Write(), steps.Expire(), steps.AwaitSettings()
_TIER = (_WRITE, _SEAL, _EVICT)
# Retention and the cleaner stop at the first young segment, so an old one must be the first.
_EMPTY_THE_LOG = (_SEAL, steps.Trim(None))
_EXPIRE_AT_ONCE = steps.Reconfigure({"retention.ms": "1"})
_REMOTE_ABORT = (steps.Transact(then="abort"), _SEAL, _EVICT)


def phrases_around(step: Step, draws: StepDraws, opening: Opening) -> list[Phrase]:
    """The phrases that hold this step. There are none for a step that shows its own effect."""
    match step:
        case steps.Write() | steps.WriteToLimit() | steps.Resend():
            return _around_a_write(step, draws)
        case steps.Transact() | steps.EndAgain():
            return _around_a_transaction(step, draws)
        case steps.Fault():
            return _around_a_fault(step, draws)
        case steps.Reconfigure() | steps.AwaitSettings() | steps.ReconfigureBroker():
            return _around_a_change(step, draws)
        case steps.Commit() | steps.DeleteGroup() | steps.CleanInternalTopics():
            return _around_groups(step, draws)
        case steps.Outage() | steps.Elect() | steps.Reassign() | steps.Restart() | steps.Kill():
            return _around_a_disturbance(step, draws)
        case steps.Trim() | steps.Expire() | steps.LimitSize() | steps.Clean():
            return _around_a_removal(step, draws)
        case steps.Recreate():
            return [(step, *opening.steps, _READ), (*_TIER, step, steps.ReadAll())]
        case steps.Throttle(work="uploads"):
            backlog = (step, _WRITE, _SEAL, _WRITE, _SEAL, _EVICT)
            return [(*backlog, _HEAL), (*backlog, steps.Wait(5000), _HEAL)]
        case steps.Throttle(work="remote-reads"):
            tail = steps.Fetch(Position(Anchor.LOG_END, delta=-1))
            return [(*_TIER, step, read, _WRITE, tail, _HEAL) for read in (_READ, steps.ReadAll())]
        case steps.Throttle():
            return [(step, draws.write(), _CLEAN, _READ, _HEAL)]
        case steps.Fetch():
            batches = (draws.write(), draws.write(), _WRITE)
            first = replace(step, at=Position(Anchor.FILLER, draws.random.randrange(12), 1))
            # These give a segment's indexes many entries.
            small = steps.Write((Put(), Put(1, age_ms=5)), times=8)
            inside = replace(step, at=Position(Anchor.LOG_END, delta=-draws.random.randint(2, 17)))
            return [
                (*batches, _SEAL, _EVICT, step, first),
                (*batches, step, draws.fetch()),
                (small, _SEAL, _EVICT, inside, steps.ListOffsets("time", of=inside.at)),
            ]
        case steps.ListOffsets():
            dated = (step for _ in range(2) for step in (_dated_write(draws), _SEAL))
            lookups = (step, draws.list_offsets(), draws.list_offsets())
            return [lookups, (*dated, _EVICT, *lookups), (draws.write(), *lookups)]
        case steps.ReadBothEnds() | steps.ProbeEpochs():
            return [(*_TIER, _WRITE, step)]
    return []


def _dated_write(draws: StepDraws) -> steps.Write:
    return steps.Write(draws.records.dated_batch())


def _around_a_write(step: Step, draws: StepDraws) -> list[Phrase]:
    resend = draws.of(steps.Resend)
    match step:
        case steps.Resend():
            batches = steps.Write(for_a_producer(draws.records.batch()), idempotent=True, times=5)
            return [(batches, step), (batches, draws.write(), _CLEAN, step, batches)]
        case steps.WriteToLimit():
            return [(step, _EVICT, _WRITE, _EVICT), (draws.write(), step, _READ)]
        case steps.Write(idempotent=True):
            overwrite = steps.Write(step.records)
            return [
                (step, _SEAL, _EVICT, resend),
                (step, replace(step, times=1) if step.times < 9 else _WRITE, resend, _READ),
                (step, overwrite, _CLEAN, resend, _READ),
            ]
    lower_limit = steps.Reconfigure({"max.message.bytes": "1000"})
    return [
        (step, _SEAL),
        (step, _SEAL, _EVICT, _READ),
        (step, _SEAL, draws.write(), draws.write(), _READ),
        (step, draws.write(), draws.write(), _CLEAN, _READ),
        draws.random.choice([(step, lower_limit, _CLEAN, _READ), (step, step, _CLEAN, _READ)]),
    ]


def _around_a_transaction(step: steps.Transact | steps.EndAgain, draws: StepDraws) -> list[Phrase]:
    abort, commit = (steps.Transact((), end, step.producer) for end in ("abort", "commit"))
    if isinstance(step, steps.EndAgain):
        whole = steps.Transact(
            then=draws.random.choice(("commit", "abort")), producer=step.producer
        )
        following = replace(whole, then="leave-open")
        return [(whole, step), (replace(whole, bumps_epoch=True), following, step, commit)]
    if step.then == "leave-open":
        inside = steps.Read("read_committed", Position(Anchor.LOG_END, delta=-2))
        return [
            (step, _SEAL, _EVICT, _COMMITTED),
            (step, _SEAL, abort, _EVICT, _COMMITTED),
            (step, _SEAL, _WRITE, _SEAL, abort, _SEAL, _EVICT, _COMMITTED),
            (step, _CLEAN, _READ, commit),
            (step, step, abort, inside),
        ]
    again = steps.Transact(producer=step.producer)
    if step.times > 3:  # they roll segments by themselves
        return [(_CLEAN, step, steps.Idle(), _COMMITTED), (step, _CLEAN, _SEAL, _EVICT, _COMMITTED)]
    return [
        (step, _SEAL, _EVICT, _COMMITTED),
        (step, again, _CLEAN, _COMMITTED),
        (step, _SEAL, again, _CLEAN, _CLEAN, _COMMITTED),
    ]


def _around_a_fault(fault: steps.Fault, draws: StepDraws) -> list[Phrase]:
    if fault.operation is Operation.DELETE:
        namesake = (steps.Recreate(), *_TIER, _HEAL, _EVICT, _READ)
        to_the_end = steps.Trim(Position(Anchor.LOG_END))
        return [(fault, *namesake), (fault, to_the_end, _EVICT, _HEAL), (fault, _EVICT, _HEAL)]
    if fault.operation is Operation.COPY:
        blocked = (fault, *_TIER)
        backlog = (_dated_write(draws), _SEAL, _WRITE, _SEAL)
        limit = steps.Reconfigure(draws.topics.new_limit())
        return [
            (*blocked, _HEAL),
            (*blocked, steps.Kill()),
            (fault, steps.Fault(Operation.DELETE), *_TIER),
            (*blocked, _EXPIRE_AT_ONCE, _EVICT, _HEAL),
            (*_EMPTY_THE_LOG, fault, *backlog, limit, steps.Wait(1200), _HEAL),
            (
                steps.Reconfigure(KEEP_LOCAL),
                _APPLIED,
                *blocked,
                steps.Reconfigure(END_TIERING),
                _READ,
            ),
            (*blocked, steps.Recreate(), _HEAL),
            (fault, draws.write(), _CLEAN, _READ, _HEAL, _READ),
        ]
    lookup = steps.ListOffsets("time", 25 * YEAR_MS, timeout_ms=300)
    lookups = (fault, lookup, _HEAL, replace(lookup, timeout_ms=0))
    hasty, many = steps.Fetch(max_wait_ms=1), steps.Fetch(times=12)
    return [
        (fault, _READ, _HEAL, _READ),
        (fault, steps.Fetch(Position(Anchor.LOCAL_START)), _COMMITTED, _HEAL, _COMMITTED),
        (*_EMPTY_THE_LOG, *_REMOTE_ABORT, _READ, fault, _COMMITTED, _HEAL, _COMMITTED),
        (*_EMPTY_THE_LOG, *_TIER, *lookups, _READ),
        (fault, hasty if fault.action in (Action.DELAY, Action.HOLD) else many, _HEAL, _READ),
    ]


def _around_a_change(step: Step, draws: StepDraws) -> list[Phrase]:
    if isinstance(step, steps.ReconfigureBroker):
        return _around_a_broker_setting(step, draws)
    if not isinstance(step, steps.Reconfigure):
        limit, old = steps.Reconfigure(draws.topics.new_limit()), _dated_write(draws)
        lifted = steps.Reconfigure({**KEEP_LOCAL, **NO_LIMITS})
        return [(limit, lifted, step, old, _SEAL, *_TIER, _EXPIRE, _READ)]
    shown: list[Phrase] = [
        (step, *_TIER, _READ),
        (step, _APPLIED, draws.write(), *_TIER, _EXPIRE, _READ),
    ]
    if step.settings == END_TIERING or step.settings.get("remote.log.copy.disable") == "true":
        kept = (steps.Reconfigure(KEEP_LOCAL), _APPLIED, *_TIER)
        resumed = (steps.Reconfigure(RESUME_COPYING), *_TIER, _READ)
        return [*shown, (*kept, step, _APPLIED, *_TIER, _READ, *resumed)]
    return shown


def _around_a_broker_setting(step: steps.ReconfigureBroker, draws: StepDraws) -> list[Phrase]:
    name = next(iter(step.settings))
    heirs = [own for own, (brokers, _) in INHERITED.items() if brokers == name]
    if heirs:
        follow, shown = steps.Reconfigure({heirs[0]: BROKER_DEFAULT}), (_CLEAN, _EXPIRE, _READ)
        return [
            (step, draws.write(), _SEAL, *shown),
            (follow, step, draws.write(), _SEAL, *shown),
            (step, follow, steps.Restart(), draws.write(), _SEAL, *shown),
        ]
    match name:
        case "log.cleaner.dedupe.buffer.size":
            keys = steps.Write((Put(count=draws.random.choice([4, 12, 30]), size_bytes=0),))
            aborted = steps.Transact(then="abort")
            return [(step, keys, aborted, draws.write(), _CLEAN, _COMMITTED, keys, _CLEAN, _READ)]
        case "remote.fetch.max.wait.ms":
            hold = steps.Fault(Operation.READ_SEGMENT, Action.HOLD)
            return [(step, *_TIER, hold, steps.Fetch(), _HEAL, _READ)]
        case "remote.log.compaction.enable":
            policy = "cleanup.policy"
            by_default = steps.ReconfigureBroker({INHERITED[policy][0]: "compact"})
            return [
                (step, steps.Reconfigure({policy: "compact"})),
                (step, steps.Reconfigure({policy: BROKER_DEFAULT}), by_default),
            ]
    return [(step, *_TIER, *_REMOTE_ABORT, _COMMITTED, draws.list_offsets(), _READ)]


def _around_groups(step: Step, draws: StepDraws) -> list[Phrase]:
    resume, commits = steps.Resume(), (draws.commit(), draws.commit(), draws.commit())
    restart = steps.Restart() if draws.random.random() < 0.5 else steps.Kill()
    if isinstance(step, steps.CleanInternalTopics):
        state = (steps.Commit(), *commits, steps.DeleteGroup(), steps.Transact(), draws.transact())
        return [(*state, step, restart, resume, steps.Transact())]
    return [(*commits, step, resume), (*commits, step, *_TIER, resume), (*commits, step, restart)]


def _around_a_disturbance(step: Step, draws: StepDraws) -> list[Phrase]:
    resent = (step, steps.Resend(), _COMMITTED)
    match step:
        case steps.Outage():
            deletion = steps.Write((Put(0, "tombstone"), Put(1, "tombstone")))
            back = (steps.Rejoin(), steps.Elect(2))
            return [
                resent,
                (step, *_TIER, *back, _READ),
                (step, deletion, _CLEAN, _CLEAN, _CLEAN, *back, _COMMITTED),
                (step, steps.Transact((), "abort"), _SEAL, _EVICT, steps.Rejoin()),
            ]
        case steps.Elect() | steps.Reassign():
            limit = steps.Reconfigure(draws.topics.new_limit())
            return [resent, (step, *_TIER, _READ, steps.ProbeEpochs()), (step, *_TIER, limit)]
    return [resent, (step, _CLEAN, _EVICT, _READ), (step, draws.write(), _SEAL, _CLEAN, _READ)]


def _around_a_removal(step: Step, draws: StepDraws) -> list[Phrase]:
    segments = [each for _ in range(3) for each in (_dated_write(draws), _SEAL)]
    del segments[: draws.random.choice([0, 2, 2, 4])]
    match step:
        case steps.Trim():
            return [
                (step, steps.Fetch(Position(delta=-1)), steps.ListOffsets()),
                (step, steps.ListOffsets("time", YEAR_MS), _READ),
                (step, _EVICT, steps.Idle(), _WRITE, _READ),
                (step, _EXPIRE_AT_ONCE, _EXPIRE),
            ]
        case steps.Expire():
            limit = steps.Reconfigure(draws.topics.new_limit())
            shown = (step, _EVICT, draws.list_offsets(), _READ)
            return [
                (*_EMPTY_THE_LOG, *segments, _EVICT, limit, *shown),
                (*_EMPTY_THE_LOG, limit, *segments, *shown),
                (limit, *segments, *shown),
            ]
        case steps.LimitSize():
            return [(draws.write(), _SEAL, _WRITE, _SEAL, step, _EXPIRE, _EVICT)]
    deletion = steps.Write((*draws.records.dated_batch(), Put(1, "tombstone")))
    return [
        (step, _READ),
        (deletion, step, _READ, step, step, _READ),
        (_dated_write(draws), _dated_write(draws), *segments, step, _READ),
    ]
