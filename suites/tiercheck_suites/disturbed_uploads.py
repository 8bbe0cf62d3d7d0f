"""Gives a broker something to upload while a fault is in force, whenever it acknowledges."""

from tiercheck.api import (
    Capability,
    Cluster,
    Entry,
    Log,
    NoReply,
    SideClient,
    build_batch,
)
from tiercheck_suites.raw_writes import placed, raw_records


class DisturbedUpload:
    """Writes to a log whose uploads fail or hang.

    A broker that uploads before it acknowledges may rightly refuse that write or leave it
    unanswered, and may then keep it or not.
    """

    def __init__(self, cluster: Cluster, log: Log) -> None:
        self._log = log
        self._request = None
        if cluster.has(Capability.BACKGROUND_UPLOAD):
            self._last_offset = log.write_segment().last_offset
            return
        self._records = raw_records(cluster, log)
        log.announce([Entry(r.key, r.value, r.timestamp_ms, r.headers) for r in self._records])
        self._request = cluster.faults.aside(self._send)

    def settle(self) -> int:
        """Call it once the fault is healed. Returns the offset up to which uploads are then due."""
        if self._request is None:
            return self._last_offset
        log, offset = self._log, self._request.result()
        if offset is not None:
            log.ledger.add(placed(self._records, offset))
        last_offset = log.write_segment().last_offset  # a later write decides one that is in doubt
        if offset is None:
            # Only one copy of each record is excused.
            first_copies = {record[1:]: record for record in reversed(log.read())}
            kept = [first_copies[r[1:]] for r in self._records if r[1:] in first_copies]
            log.ledger.records[:] = sorted([*log.ledger.records, *kept])
        return last_offset

    def _send(self, client: SideClient) -> int | None:
        try:
            answer = client.probe.produce(self._log.name, build_batch(self._records))
        except NoReply:
            return None
        return None if answer.error else answer.offset
