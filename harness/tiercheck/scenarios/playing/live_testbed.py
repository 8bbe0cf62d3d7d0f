"""A testbed on a cluster that runs in processes of its own."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from tiercheck.checks.context import Context
from tiercheck.errors import HarnessError, TargetUnavailable
from tiercheck.history.events import Stop
from tiercheck.kafka.cluster_handle import Control
from tiercheck.kafka.transport import TcpTransport
from tiercheck.scenarios.playing.live_store_proof import LiveStoreProof
from tiercheck.scenarios.playing.testbed import Testbed


class _LivePower:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._went_down: Stop | None = None

    def stop(self, how: Stop, after_operations: Sequence[int]) -> None:
        kill = how is not Stop.RESTART
        self._context.cluster_control.restart(kill)
        self._context.session.reset()
        self._went_down = Stop.KILL if kill else how

    def recover(self, *, hasten: bool = False) -> Stop | None:
        how, self._went_down = self._went_down, None
        if failure := self._context.cluster_control.failure():
            raise TargetUnavailable(failure)
        return how


@contextmanager
def live_testbed(context: Context, seed: int, nodes: int = 1) -> Iterator[Testbed]:
    """Gives a scenario a new topic's name on the cluster of this check."""
    if nodes != max(len(context.handle.addresses), 1):
        raise HarnessError(
            f"a scenario for {nodes} nodes is on the wrong cluster: see @three_nodes"
        )
    handle, deadlines = context.handle, context.handle.dialect.deadlines
    topic = f"{handle.name_prefix}-{secrets.token_hex(5)}.scenario"
    with closing(TcpTransport(deadlines.silence_s, handle.security)) as transport:
        yield Testbed(
            topic=topic,
            handle=handle,
            transport=transport,
            clock=context.wait.clock,
            gate=context.gate if context.has(Control.GATE) else None,
            layout=context.layout if context.has(Control.STORE) else None,
            power=_LivePower(context)
            if context.exclusive and context.has(Control.RESTART)
            else None,
            act_on=context.act_on if nodes > 1 else None,
            open_store_proof=partial(LiveStoreProof, context, topic),
        )
