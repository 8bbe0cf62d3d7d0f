"""What has been done to one log on purpose: store faults, stops and changes of leader."""

from tiercheck.faults.rules import Action, Operation
from tiercheck.history import events
from tiercheck.history.events import Stop

READS = (Operation.READ_SEGMENT, Operation.READ_INDEX)


class Chaos:
    """The disturbances that one log has met. Store faults outlast a topic's deletion."""

    def __init__(
        self, created: events.Created, faults: frozenset[tuple[Operation, Action]]
    ) -> None:
        self.faults = faults  # in force
        self.fired: set[Operation] = set()  # of the faults in force, those that the broker has met
        self.past_faults = faults  # in force at any time in this log's life
        self.stops: list[Stop] = []
        self.may_be_loading = False  # it stopped, and has not shown its remote log since
        self.is_replicated = created.nodes > 1
        self.leader = created.leader
        self.leader_changes = 0
        self.were_away: set[int] = set()
        self.may_be_rebuilt: set[int] = set()  # from the store: added, wiped or left behind
        self.has_dropped_a_replica = False
        self.has_lost_a_neighbour = False  # another topic was deleted during this log's life
        self.internal_topics_were_cleaned = False
        self.has_loaded_cleaned_topics = False  # the broker has stopped since they were
        self._replicas = set(range(1, created.nodes + 1))
        self._is_concurrent = created.is_concurrent
        self._had_rebuilt_leader = False
        self._healed_ms: dict[tuple[Operation, Action], int] = {}
        self._healed_meanwhile: set[tuple[Operation, Action]] = set()  # during the event at hand

    def prepare(self, event: events.Event) -> None:
        """Takes an event before it is judged. It may have met a fault that has ended since."""
        if self._is_concurrent:
            healed = self._healed_ms.items()
            self._healed_meanwhile = {fault for fault, at_ms in healed if at_ms >= event.start_ms}

    def apply(self, event: events.Event) -> None:
        """Takes the next event."""
        match event:
            case events.Faulted():
                self.faults |= {(event.operation, event.action)}
                self.past_faults |= self.faults
            case events.FaultFired():
                self.fired.add(event.operation)
            case events.Healed():
                self._healed_ms |= dict.fromkeys(self.faults, event.end_ms)
                self.faults, self.fired = frozenset(), set()
            case events.InternalTopicsCleaned():
                self.internal_topics_were_cleaned = True
            case events.Stopped():
                self.stops.append(event.how)
                self.has_loaded_cleaned_topics = self.internal_topics_were_cleaned
                self.may_be_loading = True
            case events.Bounds():
                self.may_be_loading &= event.last_tiered in (None, -1)
            case events.ProvedRemote():
                self.may_be_loading = False
            case events.NodeLeft():
                # Whichever node it is, the segment metadata may pass through it.
                self.stops.append(Stop.RESTART)
                self.were_away.add(event.node)
                self.may_be_rebuilt.add(event.node)
            case events.Placed():
                self.may_be_rebuilt |= set(event.replicas) - self._replicas
                self.has_dropped_a_replica |= bool(self._replicas - set(event.replicas))
                self._replicas = set(event.replicas)
                if self.changes_leader(event):
                    self.leader = event.leader
                    self.leader_changes += 1
                    self.may_be_loading = True
                    self.stops.append(Stop.RESTART)
                    self._had_rebuilt_leader |= self.leader in self.may_be_rebuilt

    @property
    def leader_may_be_rebuilt(self) -> bool:
        """Under load an earlier leader counts too, as what it uploaded or served is still read."""
        is_earlier = self._is_concurrent and self._had_rebuilt_leader
        return is_earlier or self.leader in self.may_be_rebuilt

    def changes_leader(self, event: events.Event) -> bool:
        """Whether an event that is not yet applied gives the log another leader."""
        return isinstance(event, events.Placed) and event.leader != self.leader

    def is_faulty(self, *operations: Operation) -> bool:
        """Whether a fault that is more than a delay is in force on one of these operations."""
        faults = self.faults | self._healed_meanwhile
        return any(op in operations and action is not Action.DELAY for op, action in faults)

    def holds_reads(self) -> bool:
        """Whether a fault that is in force keeps reads of the store waiting."""
        return any((read, Action.HOLD) in self.faults for read in READS)

    def was_faulted(self, *operations: Operation) -> bool:
        """Whether any fault has ever been in force on one of these operations."""
        return any(operation in operations for operation, _ in self.past_faults)

    def reads_fall_short(self) -> bool:
        """Whether the store's streams of segments end early."""
        short = (Action.CUT_SHORT, Action.EMPTY)
        faults = self.faults | self._healed_meanwhile
        return any((Operation.READ_SEGMENT, action) in faults for action in short)

    @property
    def was_killed(self) -> bool:
        """Whether any stop was not a clean one."""
        return any(how is not Stop.RESTART for how in self.stops)
