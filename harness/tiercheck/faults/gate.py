"""The rule engine. It never waits, so that it also serves a broker in virtual time."""

from collections import defaultdict
from itertools import count

from tiercheck.faults.rules import Action, JournalEntry, Rule, S3Action, StoreCall, StreamEvent


class Gate:
    """Decides what happens to each store call, by the active rules, and keeps a journal."""

    def __init__(self) -> None:
        self._rule_ids = count(1)
        self._active: dict[int, Rule] = {}
        self._hits: dict[int, list[StoreCall]] = {}
        self._journal_by_topic: defaultdict[str, list[JournalEntry]] = defaultdict(list)
        self._stream_events_by_topic: defaultdict[str, list[StreamEvent]] = defaultdict(list)
        self._forgotten_calls = 0

    def add(self, rule: Rule) -> int:
        """Makes the rule active, and returns its ID."""
        rule_id = next(self._rule_ids)
        self._active[rule_id] = rule
        self._hits[rule_id] = []
        return rule_id

    def heal(self, rule_id: int) -> None:
        """Ends this rule. Its hits are kept."""
        self._active.pop(rule_id, None)

    def heal_all(self) -> None:
        """Ends every rule."""
        self._active.clear()

    def is_active(self, rule_id: int | None) -> bool:
        """Tells whether the rule was added and is not yet healed."""
        return rule_id in self._active

    def decide(self, call: StoreCall) -> JournalEntry:
        """The oldest matching rule wins."""
        entry = JournalEntry(call, Action.PASS)
        for rule_id, rule in self._active.items():
            if rule.s3_action is None and rule.matches(call):
                entry = JournalEntry(call, rule.action, rule_id, rule.delay_ms)
                self._hits[rule_id].append(call)
                break
        self._journal_by_topic[call.topic_id].append(entry)
        return entry

    def decide_s3(self, call: StoreCall) -> S3Action:
        """Not journalled: the tap around the plugin has already entered the operation."""
        for rule_id, rule in self._active.items():
            if rule.s3_action is not None and rule.matches(call):
                self._hits[rule_id].append(call)
                if rule.s3_action is not S3Action.PASS:  # which only counts, and hides no fault
                    return rule.s3_action
        return S3Action.PASS

    def hits(self, rule_id: int) -> list[StoreCall]:
        """Returns the calls that this rule has matched."""
        return list(self._hits[rule_id])

    def journal(self, topic_id: str) -> list[JournalEntry]:
        """Returns every decision about this topic, oldest first."""
        return list(self._journal_by_topic.get(topic_id, ()))

    def call_count(self) -> int:
        """Returns how many decisions the journal has taken, about all topics."""
        return self._forgotten_calls + sum(map(len, self._journal_by_topic.values()))

    def forget(self) -> None:
        """Drops the journal, the stream events and the hits of healed rules."""
        self._forgotten_calls = self.call_count()
        self._journal_by_topic.clear()
        self._stream_events_by_topic.clear()
        self._hits = {rule_id: self._hits[rule_id] for rule_id in self._active}

    def note_stream(self, event: StreamEvent) -> None:
        """Records that a stream from the store was opened, closed or failed."""
        self._stream_events_by_topic[event.topic_id].append(event)

    def stream_events(self, topic_id: str) -> list[StreamEvent]:
        """Returns what `note_stream` has recorded for this topic."""
        return list(self._stream_events_by_topic.get(topic_id, ()))
