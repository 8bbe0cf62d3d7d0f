"""Counts a node's work on the store, for each topic and in all (Kafka's BrokerTopicStats)."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from uuid import UUID

from tiercheck.wire.metrics import Metric


class Meters:
    """The counts begin at 0 with each life of a node."""

    def __init__(self) -> None:
        self.totals: Counter[Metric] = Counter()
        self.by_topic: dict[UUID, Counter[Metric]] = {}

    def keep_only(self, topic_ids: Iterable[UUID]) -> None:
        """Work on any other topic counts only in the totals."""
        self.by_topic = {each: self.by_topic.get(each) or Counter() for each in topic_ids}

    def mark(self, metric: Metric, topic_id: UUID | None = None, amount: int = 1) -> None:
        """Adds to the total, and to the topic's count."""
        self.totals[metric] += amount
        if topic_id in self.by_topic:
            self.by_topic[topic_id][metric] += amount

    @contextmanager
    def counting(self, requests: Metric, errors: Metric, topic_id: UUID) -> Iterator[None]:
        """Counts the block as a request, and as an error if it fails. A cancelled one is none."""
        self.mark(requests, topic_id)
        try:
            yield
        except Exception:
            self.mark(errors, topic_id)
            raise
