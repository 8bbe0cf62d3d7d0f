"""A log that is hard to read right."""

from tiercheck.api import Capability, Cluster, Log


def fill_with_aborts(cluster: Cluster, log: Log) -> int:
    """Seals two segments, and returns their last offset.

    With transactions, the first has a commit, and an abort whose marker is in the second.
    """
    writer = cluster.transactional_writer() if cluster.has(Capability.TRANSACTIONS) else None
    log.write(*log.entries(), by=writer)
    if writer:
        writer.commit()
    log.write(*log.entries(), by=writer)
    log.seal()
    if writer:
        writer.abort()
    return log.write_segment(log.entries()).last_offset
