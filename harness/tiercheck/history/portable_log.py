"""All that the portable checkers know of one partition. It holds for a broker of any design."""

from tiercheck.faults.rules import Operation
from tiercheck.history.chaos import Chaos
from tiercheck.history.contents import Contents
from tiercheck.history.events import (
    Change,
    Committed,
    Created,
    Event,
    Fetched,
    ProvedRemote,
    Stopped,
)
from tiercheck.history.groups import GroupOffsets
from tiercheck.history.policy import CLEANER_QUOTA, COPY_QUOTA, FETCH_QUOTA


class PortableLog(Contents):
    """A partition's contents, the chaos that it met, and which of its reads are proved remote."""

    def __init__(self, created: Created, namesake: "PortableLog | None" = None) -> None:
        super().__init__(created, namesake.broker_settings if namesake else {})
        self.topic_id = created.topic_id
        self.chaos: Chaos = Chaos(created, namesake.chaos.faults if namesake else frozenset())
        self.proved_remote: list[int] = []  # the offsets that this leader's proofs named, ascending
        self.read_cold: set[int] = set()  # of a compacted log: records that came from the store
        self.groups = GroupOffsets()

    def begin(self, request: Change) -> None:
        """Takes a request whose answer is still to come."""
        super().begin(request)
        if isinstance(request, Committed):
            self.groups.begin(request)

    def prepare(self, event: Event) -> None:
        """Takes what must be known before `event` is judged."""
        super().prepare(event)
        self.chaos.prepare(event)

    def apply(self, event: Event) -> None:
        """Takes `event`, once it has been judged."""
        if self.chaos.changes_leader(event):
            # Each replica expires and evicts by itself. Only DeleteRecords waits for them all.
            self.log_start, self.proved_remote = self.trimmed_to, []
        super().apply(event)
        match event:
            case ProvedRemote() if not self.is_remote(event.offset):
                self.proved_remote.append(event.offset)
            case Stopped() if not self.ledger.is_dense:  # Kafka's design keeps them open
                self.ledger.doubt_open_transactions()
            case Fetched() if self.allowed.tiers and self.allowed.compacts:
                self.read_cold.update(r.offset for r in event.records if self.is_remote(r.offset))
        self.groups.apply(event)
        self._apply_to_design(event)
        self.chaos.apply(event)

    def is_remote(self, offset: int) -> bool:
        """Whether it lies at or below an offset whose read was proved to come from the store."""
        return bool(self.proved_remote) and offset <= self.proved_remote[-1]

    def may_be_remote(self, offset: int) -> bool:
        """Whether this offset may be held by the store alone."""
        return self.allowed.tiers

    def store_hinders_cleaning(self) -> bool:
        """Whether a fault can slow the cleaner. It makes many calls, so even their delay counts."""
        is_faulty = any(op is not Operation.DELETE for op, _ in self.chaos.faults)
        return self.policy.tiers and (is_faulty or self.is_throttled(COPY_QUOTA, FETCH_QUOTA))

    def is_throttled(self, *quotas: str) -> bool:
        """Whether a client has set one of these quotas on the broker, or by default any."""
        asked = quotas or (COPY_QUOTA, FETCH_QUOTA, CLEANER_QUOTA)
        return any(quota in self.broker_settings for quota in asked)

    def _apply_to_design(self, event: Event) -> None:
        """For a model that knows more. The contents have taken the event, and the chaos has not."""
