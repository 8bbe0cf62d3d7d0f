"""How checks of portable requirements allow for brokers that are not built as Kafka is."""

from tiercheck.api import Capability, Cluster, Control, Log, let_expiry_run, let_tiering_run


def follows_kip_405(cluster: Cluster) -> bool:
    """Whether each object is known to hold one of Kafka's segments, and to stay as it was uploaded.

    Other brokers may mix topics in an object, and merge or rewrite objects at any time.
    """
    return cluster.has(Control.LAYOUT) or cluster.dialect.kafka_release is not None


def retry_deadline_s(cluster: Cluster) -> float:
    """How long a retry may take once a control topic has had the same work done.

    Kafka's tasks come round for every partition alike. Another broker may back off.
    """
    deadlines = cluster.wait.deadlines
    return deadlines.prompt_s if follows_kip_405(cluster) else deadlines.background_s


def let_cleanup_run(cluster: Cluster) -> None:
    """Like `let_expiry_run`, for a check that also applies to a broker without retention."""
    if cluster.has(Capability.TIME_RETENTION):
        let_expiry_run(cluster)
    else:
        let_tiering_run(cluster)


def unread_remote_log(cluster: Cluster) -> Log:
    """A log whose first segment is only in the store, and was not read to prove that."""
    log = cluster.tiered_log()
    log.fill_remote(1 if follows_kip_405(cluster) else 2)
    return log


def objects_wholly_below(log: Log, offset: int) -> list[int]:
    """The first offsets of the log's objects that hold nothing from `offset` on.

    The record at that offset must be uploaded, so the last object to begin by then holds it.
    """
    starts = [each.start_offset for each in log.stored_segments() if each.start_offset <= offset]
    return [start for start in starts if start < max(starts)]
