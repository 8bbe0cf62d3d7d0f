"""A rolling upgrade of three nodes, in the place of a round's faults."""

from contextlib import closing
from functools import partial

from tiercheck.checks.operating.upgrades import finalize_metadata_version
from tiercheck.faults.nodes import NodeAction
from tiercheck.stress.clients.topics import Topics
from tiercheck.stress.leaders import await_whole, elect
from tiercheck.stress.load import Load
from tiercheck.stress.nemesis import Nemesis
from tiercheck.stress.scheduling import Steps

_BEATS_PER_LEADER = 2


class RollingUpgrade(Nemesis):
    """Upgrades one node after another. The first goes back once, as Kafka allows until the end.

    While the releases are mixed, each of them leads, uploads and cleans in turn.
    """

    def __init__(self, load: Load) -> None:
        super().__init__(load)
        self.owed = ["a rolling upgrade"]

    def run(self) -> Steps[None]:
        """Until every node is upgraded and the upgrade is finalized."""
        load, raw = self._load, self._raw
        assert load.context is not None
        control, (first, *_, last) = load.context.cluster_control, sorted(load.addresses)
        moves = [(first, False), (first, True), *((n, False) for n in sorted(load.addresses))]
        with closing(raw):
            yield from self._lead_from(last)
            for node_id, is_older in moves:
                control.choose_release(is_older, node_id)
                name = "roll back node" if is_older else "upgrade node"
                yield from load.in_turn(self._take_away(name, NodeAction.STOP, node_id))
                load.totals["faults"] += 1
                for leader in dict.fromkeys((node_id, last)):
                    yield from self._lead_from(leader)
                if load.is_ending:
                    load.doubts.append("the load ended before every node was upgraded")
                    return
            control.choose_release(False)
            with load.disturbing("upgrade the controller"):
                control.restart_controller()
                yield from await_whole(raw)
            finalize = partial(finalize_metadata_version, raw.session, load.deadlines.request_s)
            with load.disturbing("finalize the upgrade"):
                yield from raw.until("the upgrade is finalized", finalize, lambda _: True)
            yield from self._lead_from(first)
            self.owed = []

    def _lead_from(self, node_id: int) -> Steps[None]:
        """Segments may be too large for the load to fill, so the node is given some to work on."""
        load, raw = self._load, self._raw
        due = [each for each in load.shared() if each.name.partition == 0]
        with load.disturbing(f"elect node {node_id}"):
            yield from load.in_turn(elect(raw, [each.name for each in load.shared()], node_id))
        for partition in due:
            if partition.topic.is_tiered or partition.topic.is_compacted:
                yield from Topics(raw).seal(partition)
        yield from load.rest(_BEATS_PER_LEADER)
