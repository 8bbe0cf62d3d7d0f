"""Kafka's design of one partition: its segments, and which of them are local or remote."""

from dataclasses import dataclass
from math import inf

from tiercheck.faults.rules import Operation
from tiercheck.history import events
from tiercheck.history.chaos import Chaos
from tiercheck.history.contents import Contents
from tiercheck.history.events import RequestOutcome
from tiercheck.history.ledger import MARKER_BYTES, Written


@dataclass
class EndOfTiering:
    """One time that tiering was turned off, and the segments that were stored by then."""

    is_disturbed: bool  # the cleanup that it began may have been
    segment_ids: frozenset[str] = frozenset()


class Tiers:
    """What is known of a log's segments. Without any, all of the log counts as sealed."""

    def __init__(self, created: events.Created, contents: Contents, chaos: Chaos) -> None:
        self._contents, self._chaos = contents, chaos
        self._policy = policy = contents.policy  # as it was before the event at hand
        self.segment_bytes = created.segment_bytes if created.follows_kafka else 0
        self.began_tiered = policy.tiers
        self.rewrites_remote_segments = policy.tiers and policy.compacts  # or ever did
        self.was_copy_disabled = policy.tiers and not policy.uploads
        self.local_starts = {0}  # every value seen
        self.known_local_start = 0
        self.ends: list[EndOfTiering] = []
        self.untiered_below = 0  # uploads that an end of tiering has undone lie below this
        self.start_when_resumed = 0  # the greatest log start when tiering was last turned on again
        self.fillers: list[int] = []
        self.uploads_end_at: float = inf  # nothing is uploaded from here on, as copying is disabled
        self.was_altered = False
        # An upload may have ended under a size limit, and its segment been counted in both tiers.
        self.may_count_twice = False
        self._is_all_uploaded = False
        self._sealed_below = 0
        self._unsealed_from: dict[int, int] = {}  # just after each write, by its first offset
        self._bytes_since_filler = 0

    def apply(self, event: events.Event) -> None:
        """Takes the next event, after the contents have taken it and before the chaos has."""
        match event:
            case events.Wrote():
                self._wrote(event)
            case events.Ended():
                self._appended(MARKER_BYTES)
            case events.Bounds(local_start=int(local_start)):
                self.known_local_start = local_start
                self.local_starts.add(local_start)
                sealed_end = min(self.may_be_sealed_below, self._contents.ledger.least_end - 1)
                self._is_all_uploaded = (event.last_tiered or -1) + 1 >= sealed_end
            case events.Altered(error=0) | events.BrokerAltered(error=0):
                self._altered()
            case events.SettingsApplied() if self._policy.tiers and not self._policy.uploads:
                self.uploads_end_at = min(self.uploads_end_at, self.may_be_sealed_below)
            case events.Untiered():
                self.ends[-1].segment_ids = frozenset(event.segment_ids)
            case events.Placed() if self._chaos.changes_leader(event):
                self.known_local_start = 0  # each replica evicts alone
        allowed = self._contents.allowed
        if allowed.tiers and allowed.total.size_bytes < inf and not self._is_all_uploaded:
            self.may_count_twice = True

    def disturb_cleanups(self) -> None:
        """Notes that the deletes after each end of tiering so far may have been cut off."""
        for end in self.ends:
            end.is_disturbed = True

    def is_remote(self, offset: int) -> bool:
        """Whether it is only remote for certain. One above the last local start may be too."""
        return self._contents.allowed.tiers and offset < self.known_local_start

    @property
    def may_be_sealed_below(self) -> int:
        """Every record from here on is in the active segment."""
        allowed = self._contents.allowed
        if (ledger := self._contents.ledger).is_concurrent and ledger.total_bytes:
            return ledger.greatest_end  # any write that is under way may have rolled a segment
        limits = (allowed.total, allowed.local)
        may_roll = any(each.age_ms < inf or each.size_bytes == 0 for each in limits)
        if may_roll or allowed.has_max_compaction_lag or allowed.may_roll_early:
            return self._contents.ledger.greatest_end  # time may roll a segment by itself
        return self._sealed_below

    @property
    def room_bytes(self) -> int:
        """What the active segment still takes, if only the last filler has rolled one."""
        return self.segment_bytes - self._bytes_since_filler

    @property
    def has_passed_size_limit(self) -> bool:
        """Whether more than retention.bytes was ever written to a tiered log."""
        allowed = self._contents.allowed
        return allowed.tiers and self._contents.ledger.total_bytes > allowed.total.size_bytes

    def share_a_segment(self, earlier: Written, later: Written) -> bool:
        """Whether two records are in one segment for certain."""
        is_placed = later.write.outcome is RequestOutcome.OK
        return earlier.write is later.write or (
            is_placed
            and earlier.offset >= self._unsealed_from.get(later.write.records[0].offset, inf)
        )

    def needed_a_second_upload(self, offset: int) -> bool:
        """Whether it stayed on disk when tiering ended and deleted its copy, and then resumed."""
        return self._policy.tiers and self.start_when_resumed <= offset < self.untiered_below

    def _altered(self) -> None:
        before, self._policy = self._policy, self._contents.policy
        self.was_altered = True
        if self._policy.uploads:
            self.uploads_end_at = inf
        self.rewrites_remote_segments |= self._policy.tiers and self._policy.compacts
        self.was_copy_disabled |= self._policy.tiers and not self._policy.uploads
        if before.tiers and not self._policy.tiers:
            is_faulty = self._chaos.is_faulty(Operation.DELETE, Operation.COPY)
            self.ends.append(EndOfTiering(self._chaos.may_be_loading or is_faulty))
            self.untiered_below = self.may_be_sealed_below

    def _wrote(self, write: events.Wrote) -> None:
        self._is_all_uploaded = False
        if write.seals and write.outcome is RequestOutcome.OK:
            self.fillers.append(write.records[0].offset)
            self._sealed_below, self._bytes_since_filler = self.fillers[-1] + 1, 0
        elif write.outcome is not RequestOutcome.REFUSED:
            self._appended(write.size_bytes)
        if write.outcome is RequestOutcome.OK:
            # A trim to the log end rolls the segment too.
            unsealed_from = max(self.may_be_sealed_below, self._contents.trimmed_to)
            self._unsealed_from[write.records[0].offset] = unsealed_from

    def _appended(self, size_bytes: int) -> None:
        self._is_all_uploaded = False
        self._bytes_since_filler += size_bytes
        if self._bytes_since_filler > self.segment_bytes:
            self._sealed_below = self._contents.ledger.greatest_end
