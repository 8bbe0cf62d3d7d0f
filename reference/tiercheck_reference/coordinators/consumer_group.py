"""One group's membership, by the consumer protocol of KIP-848 (Kafka's ConsumerGroup).

The coordinator deals the partitions, and each member moves towards its share in its heartbeats: it
first gives up what is no longer its own, and gets a partition only once no other member holds it.
Members are kept in memory, so after a change of coordinator they are told to join anew.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.cluster.image import PartitionId, Topic
from tiercheck_reference.coordinators.assignors import ASSIGNORS, Assignment
from tiercheck_reference.coordinators.members import Claim
from tiercheck_reference.coordinators.timers import Timers
from tiercheck_reference.errors import ApiError

JOINING, LEAVING, LEAVING_FOR_NOW = 0, -1, -2  # the epochs that say so

_DEFAULT_ASSIGNOR = next(iter(ASSIGNORS))


class Heartbeat(NamedTuple):
    """What a member says. None stands for what has not changed."""

    member_id: str
    epoch: int
    instance_id: str | None = None
    rebalance_timeout_ms: int | None = None
    topic_names: list[str] | None = None
    pattern: str | None = None
    assignor: str | None = None
    owned: set[tuple[UUID, int]] | None = None
    client_id: str = ""
    client_host: str = ""


@dataclass
class ConsumerMember:
    """`profile` has the last that it has said of each matter."""

    profile: Heartbeat
    epoch: int = JOINING
    previous_epoch: int = JOINING
    assigned: set[PartitionId] = field(default_factory=set)
    revoking: set[PartitionId] = field(default_factory=set)

    def subscribes_to(self, topic: str) -> bool:
        """By name, or by its pattern."""
        names, pattern = self.profile.topic_names, self.profile.pattern
        return topic in (names or ()) or bool(pattern and re.fullmatch(pattern, topic))


class ConsumerGroup:
    """The members of one group, and the partitions that each is to end up with."""

    def __init__(self, session_timeout_ms: int, max_size: int) -> None:
        self.epoch = 0
        self.members: dict[str, ConsumerMember] = {}
        self.target: Assignment = {}
        self._session_timeout_ms = session_timeout_ms
        self._max_size = max_size
        self._dealt_for: object = None
        self._timers = Timers()

    @property
    def state(self) -> str:
        """As Kafka names it."""
        members = self.members.items()
        is_settled = all(m.assigned == self.target.get(i) and not m.revoking for i, m in members)
        return "Empty" if not members else "Stable" if is_settled else "Reconciling"

    @property
    def assignor(self) -> str:
        """The one that most members ask for."""
        votes = Counter(filter(None, (m.profile.assignor for m in self.members.values())))
        return max(votes, key=votes.__getitem__, default=_DEFAULT_ASSIGNOR)

    def close(self) -> None:
        """Ends its timers."""
        self._timers.cancel_all()

    def heartbeat(self, said: Heartbeat, topics: Mapping[str, Topic]) -> ConsumerMember | None:
        """Moves the member one step on. Gives None if it has left. Raises ApiError."""
        _validate(said)
        member = self._join(said) if said.epoch == JOINING else self._known(said)
        if said.epoch == LEAVING or (said.epoch == LEAVING_FOR_NOW and not said.instance_id):
            self._remove(said.member_id)
            return None
        changes = {name: value for name, value in said._asdict().items() if value is not None}
        member.profile = member.profile._replace(**changes)
        self._set_timer(said.member_id, "session", self._session_timeout_ms)
        if said.epoch == LEAVING_FOR_NOW:  # its partitions wait for it until its session ends
            member.epoch, member.revoking = LEAVING_FOR_NOW, set()
            self._timers.cancel((said.member_id, "revocation"))
            return None
        self._deal(topics)
        self._reconcile(member, said.owned)
        return member

    def check_commit(self, claim: Claim, *, transactional: bool) -> None:
        """A member that has lost its partitions must not move their offsets."""
        if transactional and claim == Claim():
            return
        if (member := self.members.get(claim.member_id)) is None:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
        if claim.generation != member.epoch:
            stale = ErrorCode.ILLEGAL_GENERATION if transactional else ErrorCode.STALE_MEMBER_EPOCH
            raise ApiError(stale)

    def _join(self, said: Heartbeat) -> ConsumerMember:
        member, share = ConsumerMember(said), self.target.get(said.member_id, set())
        for former_id, former in list(self.members.items()):
            if former_id == said.member_id:
                self._remove(former_id)
            elif said.instance_id and former.profile.instance_id == said.instance_id:
                if former.epoch != LEAVING_FOR_NOW:
                    raise ApiError(ErrorCode.UNRELEASED_INSTANCE_ID)
                member.assigned, share = former.assigned, self.target.get(former_id, set())
                self._remove(former_id)
        if len(self.members) >= self._max_size:
            raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED)
        self.members[said.member_id], self.target[said.member_id] = member, share
        return member

    def _known(self, said: Heartbeat) -> ConsumerMember:
        if (member := self.members.get(said.member_id)) is None:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
        # It may only have missed the reply that raised its epoch.
        missed_a_reply = (
            said.epoch == member.previous_epoch
            and said.owned is not None
            and said.owned <= _keys(member.assigned)
        )
        if said.epoch > JOINING and said.epoch != member.epoch and not missed_a_reply:
            raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH)
        return member

    def _deal(self, topics: Mapping[str, Topic]) -> None:
        subscriptions = {
            member_id: [topic for topic in topics.values() if member.subscribes_to(topic.name)]
            for member_id, member in self.members.items()
        }
        sizes = {m: [(t.id, len(t.partitions)) for t in own] for m, own in subscriptions.items()}
        if (sizes, self.assignor) != self._dealt_for:
            self._dealt_for = (sizes, self.assignor)
            self.target = ASSIGNORS[self.assignor](subscriptions, self.target)
            self.epoch += 1

    def _reconcile(self, member: ConsumerMember, owned: set[tuple[UUID, int]] | None) -> None:
        member_id = member.profile.member_id
        if member.revoking and (owned is None or owned & _keys(member.revoking)):
            return
        share = self.target[member_id]
        member.revoking = member.assigned - share
        member.assigned &= share
        if member.revoking:
            self._set_timer(member_id, "revocation", member.profile.rebalance_timeout_ms or 0)
            return
        self._timers.cancel((member_id, "revocation"))
        if member.epoch != self.epoch:
            member.previous_epoch, member.epoch = member.epoch, self.epoch
        held = (other.assigned | other.revoking for other in self.members.values())
        member.assigned |= share.difference(*held)

    def _set_timer(self, member_id: str, purpose: str, delay_ms: int) -> None:
        self._timers.set((member_id, purpose), delay_ms, lambda: self._remove(member_id))

    def _remove(self, member_id: str) -> None:
        del self.members[member_id]
        for purpose in ("session", "revocation"):
            self._timers.cancel((member_id, purpose))


def _keys(partitions: set[PartitionId]) -> set[tuple[UUID, int]]:
    return {(each.topic_id, each.partition) for each in partitions}


def _validate(said: Heartbeat) -> None:
    if said.epoch < LEAVING_FOR_NOW:
        raise ApiError(ErrorCode.INVALID_REQUEST, f"{said.epoch} is no member epoch")
    has_subscription = said.topic_names is not None or said.pattern is not None
    if said.epoch == JOINING and not (has_subscription and said.rebalance_timeout_ms is not None):
        raise ApiError(
            ErrorCode.INVALID_REQUEST, "a new member needs a subscription and a rebalance timeout"
        )
    if said.assignor and said.assignor not in ASSIGNORS:
        raise ApiError(ErrorCode.UNSUPPORTED_ASSIGNOR, f"the assignors are {', '.join(ASSIGNORS)}")
    try:
        re.compile(said.pattern or "")
    except (re.error, RecursionError, OverflowError) as error:
        raise ApiError(ErrorCode.INVALID_REGULAR_EXPRESSION, str(error)) from error
