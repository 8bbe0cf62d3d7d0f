"""The tools that one check's cluster, topics and logs share."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from functools import cached_property
from random import Random

from packaging.version import Version

from tiercheck.checks.settings_marker import SettingsMarker
from tiercheck.checks.writer import TransactionalWriter, Writer
from tiercheck.errors import HarnessError, TargetUnavailable
from tiercheck.faults.cluster_control import ClusterControl
from tiercheck.faults.nodes import NodeAction
from tiercheck.faults.service import GateService, remote_gate
from tiercheck.kafka.admin import Admin, Settings
from tiercheck.kafka.cluster_handle import (
    CAPABILITY_SINCE,
    Capability,
    ClusterHandle,
    Control,
)
from tiercheck.kafka.nodes import Nodes
from tiercheck.kafka.probe import Probe
from tiercheck.kafka.quirks import remote_read_wait_ms
from tiercheck.kafka.session import Session
from tiercheck.kafka.transport import Route, TcpTransport
from tiercheck.outcomes import DeclaredLack, NotApplicable, NotRun, Unsupported
from tiercheck.rpc.client import ControlEndpoint
from tiercheck.rpc.interface import remote
from tiercheck.stores.kinds import open_store
from tiercheck.stores.layouts import LAYOUTS, OPAQUE, Layout
from tiercheck.stores.watch import StoreWatch, remote_watch
from tiercheck.tiering.finished_uploads import FinishedUploads
from tiercheck.tiering.opaque_layout import OpaqueLayout
from tiercheck.waiting.clock import ProxiedClock, SystemClock
from tiercheck.waiting.waits import Waits

_EXIT = "exited with status"  # in what a server's process says of its own end


def lack_of(
    handle: ClusterHandle, needs: Iterable[Capability | Control]
) -> NotApplicable | Unsupported | NotRun | None:
    """The outcome of a check with these needs on this cluster, or None if it can run."""
    if handle.refusal:
        return NotRun(handle.refusal)
    missing = [need for need in needs if not handle.offers(need)]
    release = handle.dialect.kafka_release
    for capability, since in CAPABILITY_SINCE.items():
        if capability in missing and release and Version(release) < Version(since):
            return NotApplicable(f"it needs {capability}, which came with Kafka {since}")
    if refused := [n for n in missing if isinstance(n, Capability) and n not in handle.withheld]:
        if declared := [need for need in refused if need in handle.declared_lacks]:
            return DeclaredLack(f"the broker lacks {declared[0]}: the target declares so")
        if why := handle.not_found.get(refused[0]):
            return Unsupported(f"the broker lacks {refused[0]}: {why}")
        return Unsupported(f"the broker does not accept {', '.join(refused)}")
    if reason := next(filter(None, map(handle.withheld.get, missing)), ""):
        return NotRun(reason)
    return NotRun(f"this target does not offer {', '.join(missing)}") if missing else None


class Context:
    """The connections and controls through which one check, or a survey, uses a cluster.

    A target's `get_to_know` is given one, and passes it on to `survey`.
    """

    def __init__(
        self, handle: ClusterHandle, control: ControlEndpoint, random: Random, *, exclusive: bool
    ) -> None:
        deadlines = handle.dialect.deadlines
        self.handle = handle
        self.control = control
        self.cluster_control = remote(ClusterControl, control)
        self.random = random
        self.exclusive = exclusive
        has_proxy = Control.S3_FAULTS in handle.controls or (
            handle.store and handle.store.has_proxy
        )
        clock = ProxiedClock(remote_gate(control).proxy_lag_s) if has_proxy else SystemClock()
        self.wait = Waits(clock, deadlines)
        transport = TcpTransport(deadlines.silence_s, handle.security)
        self.session = Session.of(handle, transport)
        self.session.writes_on_new_connections = True
        self.admin = Admin(self.session, deadlines.request_s, handle.dialect)
        self.probe = Probe(self.session, deadlines.request_s, handle.dialect.quirks)
        self.finished_uploads = FinishedUploads(self.session, self.probe, self.wait)
        self.writers: list[Writer] = []
        self.created_topics: set[str] = set()  # which are deleted after the check
        self.settings_marker: SettingsMarker | None = None
        self.asked_settings: dict[str, Settings] = {}  # by topic, as the check gave them
        self.progress: Callable[[str], None] = lambda _: None  # tells the user what a survey does
        self.first_cluster: ClusterHandle | None = None  # of the same target, already surveyed
        self.has_own_cluster = False
        self.saw_loss_of_broker = False  # then the check judges that loss, and it is no error
        self._default_writer: Writer | None = None
        self._opened = ExitStack()

    def has(self, need: Capability | Control) -> bool:
        """Whether the cluster offers this capability or control."""
        return self.handle.offers(need)

    def require(self, *needs: Capability | Control) -> None:
        """Ends the check with the fitting verdict unless the cluster offers all of these."""
        if lack := lack_of(self.handle, needs):
            raise lack

    def require_exclusive(self, action: str) -> None:
        """Raises `HarnessError` unless the check has the cluster to itself."""
        if not self.exclusive:
            raise HarnessError(f"a check must be marked @disruptive to {action}")

    @property
    def route(self) -> Route:
        """A client's way to a node that is not away."""
        wait_ms = remote_read_wait_ms(self.handle.dialect.quirks)
        return Route(str(self.session.bootstrap), self.handle.security, wait_ms)

    @cached_property
    def nodes(self) -> Nodes:
        """The nodes of a cluster that has several."""
        if not self.handle.addresses:
            raise HarnessError("a check must be marked @three_nodes to use several nodes")
        return Nodes(self.handle, self.session, self.wait, self.act_on, self.drop_default_writer)

    def act_on(self, action: NodeAction, node_id: int) -> None:
        """Stops, starts or disturbs one node, and waits for nothing else."""
        self.require_exclusive("disturb a node")
        self.cluster_control.act_on(action, node_id)

    @property
    def writer(self) -> Writer:
        """The producer for each write that names none."""
        if self._default_writer is None:
            # After a change of leader, a write that is sent again might be there twice.
            settings = {"retries": 0} if self.handle.addresses or self.handle.is_foreign else {}
            self._default_writer = Writer(self.route, self.wait, settings=settings)
            self.writers.append(self._default_writer)
        return self._default_writer

    def drop_default_writer(self) -> None:
        """Forgets `writer`, whose cache is stale after a restart or a topic's re-creation."""
        self._default_writer = None

    @property
    def gate(self) -> GateService:
        """The gate, which decides and journals the broker's calls to its store."""
        self.require(Control.GATE)
        return remote_gate(self.control)

    @property
    def is_watched(self) -> bool:
        """Whether the harness looks for the check's batches in the store's objects."""
        return self.handle.store is not None and self.handle.store.watch is not None

    @cached_property
    def watch(self) -> StoreWatch:
        """What finds the check's batches in the store's objects."""
        if self.handle.store is None or self.handle.store.watch is None:
            raise NotRun(f"this target does not offer {Control.STORE}")
        return remote_watch(self.handle.store.watch)

    def restart(self, *, kill: bool = False, wipe: bool = False) -> None:
        """Restarts the broker. With `wipe`, its local copies are removed while it is down."""
        self.require(Control.RESTART)
        self.require_exclusive("restart a broker")
        self.cluster_control.restart(kill, wipe)
        self.session.reset()
        self.drop_default_writer()

    def await_zookeeper_session(self, unused_name: str) -> None:
        """A pause may outlast the broker's session, and the request that finds this out fails."""
        deadlines = self.wait.deadlines
        # The check's own connections may be in use by a request that waited for the broker.
        with closing(TcpTransport(deadlines.silence_s, self.handle.security)) as transport:
            session = Session.of(self.handle, transport)
            admin = Admin(session, deadlines.request_s, self.handle.dialect)
            self.wait.poll(
                "the broker has a session with ZooKeeper",
                lambda: admin.create_topic(unused_name, {}, validate_only=True).accepted,
            )

    def try_restart(self, *, kill: bool = False) -> str:
        """Restarts the check's own broker, and says how it has exited if it refuses to start."""
        try:
            self.restart(kill=kill)
        except TargetUnavailable as error:
            if _EXIT not in str(error).partition("\n")[0]:
                raise
            return self.loss_of_broker()
        return ""

    def loss_of_broker(self) -> str:
        """Says how the check's own broker ended, which is then the check's to judge."""
        if not self.has_own_cluster:
            raise HarnessError("a check must be marked @own_cluster to risk its broker")
        failure = self.cluster_control.failure()
        self.saw_loss_of_broker = bool(failure)
        return failure.partition("\n")[0]

    @cached_property
    def layout(self) -> Layout:
        """The store, read as segments and past every fault."""
        if (store := self.handle.store) is None:
            raise NotRun(f"this target does not offer {Control.STORE}")
        if store.layout == OPAQUE:
            return OpaqueLayout(self.watch)
        return LAYOUTS[store.layout](self._opened.enter_context(open_store(store.place)))

    @property
    def plugin(self) -> str:
        """The plugin's name for a witness.

        On a check's own cluster it may differ from the run's.
        """
        store = self.handle.store
        return f"the {store.plugin} plugin" if store and store.plugin else "the broker"

    def lost_a_transaction(self, held_for_ms: int) -> bool:
        """Whether a transaction that was meant to stay open for that long may have timed out."""
        held = (writer for writer in self.writers if isinstance(writer, TransactionalWriter))
        return any(each.timeout_ms >= held_for_ms and each.may_have_timed_out for each in held)

    def close(self) -> None:
        """Closes the producers, the connections and the store."""
        self.drop_default_writer()
        while self.writers:
            self.writers.pop().close()
        self.session.reset()
        self._opened.close()
