"""Proof that something did not happen: a control topic on which it did, in the same time.

Once it is done, the broker has also applied every earlier change of settings. The control goes
through two rounds, because the first may ride on work that had begun before the call. With
several nodes, `on` puts it on the one whose work is in question.
"""

from collections.abc import Sequence

from tiercheck.checks.cluster import HOUR_MS, Cluster
from tiercheck.checks.compaction.cleaning import wait_until_cleaned
from tiercheck.checks.ledger import put
from tiercheck.checks.log import Log
from tiercheck.checks.settings_marker import SettingsMarker
from tiercheck.kafka.quirks import Quirk
from tiercheck.waiting.waits import at_least

_ROUNDS = 2


def let_tiering_run(cluster: Cluster, *, on: Sequence[int] = ()) -> None:
    """Returns once the broker has uploaded and evicted a new control topic's segment, twice.

    Call it before you judge that something was not uploaded or not evicted. With several nodes,
    `on` names the one whose work is in question.
    """
    with cluster.wait.summarised("meanwhile a control topic was uploaded and evicted, twice"):
        _await_zookeepers_queue(cluster, on)
        control = cluster.tiered_log(on=on)
        control.write(*control.entries(1))
        for _ in range(_ROUNDS):
            control.wait_until_only_remote(control.seal().offset - 1)


def let_expiry_run(cluster: Cluster) -> None:
    """Returns once a new tiered control topic has expired, twice.

    Call it before you judge that something did not expire.
    """
    with cluster.wait.summarised("meanwhile a tiered control topic expired, twice"):
        _await_zookeepers_queue(cluster)
        control = cluster.tiered_log({"retention.ms": HOUR_MS})
        for _ in range(_ROUNDS):
            (old,) = control.write(*control.entries(1, at_ms=cluster.now_ms() - 2 * HOUR_MS))
            control.seal()
            cluster.wait.until("a control expires", control.log_start, at_least(old.offset + 1))


def let_cleaner_run(
    cluster: Cluster, *, on: Sequence[int] = (), alongside: Sequence[Log] = ()
) -> None:
    """Returns once the cleaner has compacted a new control topic, twice.

    Call it before you judge that something was not cleaned. With several nodes, `on` names the one
    whose work is in question. If the cleaner waits for further writes, the logs `alongside` get as
    many fillers as the control does.
    """
    with cluster.wait.summarised("meanwhile a control topic was compacted, twice"):
        _await_zookeepers_queue(cluster, on)
        control = cluster.compacted_log(on=on)
        for _ in range(_ROUNDS):
            older = control.write(put("key", "older"))
            control.write(put("key", "newer"))
            control.seal()
            wait_until_cleaned(control, older, "a control is compacted", alongside=alongside)


def let_changes_apply(cluster: Cluster, *, on: Sequence[int] = ()) -> None:
    """Returns once the broker goes by each change of settings that it has acknowledged.

    With several nodes, `on` names the one in question.
    """
    _await_zookeepers_queue(cluster, on)
    cluster.plain_log(on=on)  # a node that serves a newer topic has applied what came before


def _await_zookeepers_queue(cluster: Cluster, on: Sequence[int] = ()) -> None:
    if Quirk.ZOOKEEPER in cluster.dialect.quirks:
        topic = cluster.plain_log(on=on).topic
        marker = SettingsMarker(topic.name, topic.try_alter, cluster.probe, cluster.wait)
        marker.await_earlier_changes()
