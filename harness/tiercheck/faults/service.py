"""The gate as other processes see it: a hold or a delay becomes a late reply."""

import threading
from weakref import WeakValueDictionary

from tiercheck.faults.gate import Gate
from tiercheck.faults.proxy_lag import ProxyLag
from tiercheck.faults.rules import Action, JournalEntry, Rule, S3Action, StoreCall, StreamEvent
from tiercheck.rpc.client import ControlEndpoint
from tiercheck.rpc.interface import remote
from tiercheck.rpc.server import ControlServer

_IN_THIS_PROCESS: WeakValueDictionary[int, "GateService"] = WeakValueDictionary()  # by port


class GateService:
    def __init__(self, server: ControlServer) -> None:
        self._gate = Gate()
        self._changed = threading.Condition()
        self.proxy_lag = ProxyLag()
        server.expose("gate", self.ask, self.ask_s3, self.add, self.heal, self.hits, self.journal)
        server.expose("gate", self.call_count, self.forget)
        server.expose("gate", self.note_stream, self.stream_events, self.proxy_lag_s)
        _IN_THIS_PROCESS[server.port] = self

    def ask(self, call: StoreCall) -> Action:
        with self._changed:
            # A released call is judged again, since another rule may also cover it.
            while (entry := self._gate.decide(call)).action is Action.HOLD:
                with self.proxy_lag.paused():
                    while self._gate.is_active(entry.rule_id):
                        self._changed.wait()
            if entry.action is not Action.DELAY:
                return entry.action
            with self.proxy_lag.paused():
                self._changed.wait_for(
                    lambda: not self._gate.is_active(entry.rule_id), entry.delay_ms / 1000
                )
            return Action.PASS

    def ask_s3(self, call: StoreCall) -> S3Action:
        with self._changed:
            return self._gate.decide_s3(call)

    def add(self, rule: Rule) -> int:
        with self._changed:
            return self._gate.add(rule)

    def heal(self, rule_id: int) -> None:
        with self._changed:
            self._gate.heal(rule_id)
            self._changed.notify_all()

    def heal_all(self) -> None:
        with self._changed:
            self._gate.heal_all()
            self._changed.notify_all()

    def hits(self, rule_id: int) -> list[StoreCall]:
        with self._changed:
            return self._gate.hits(rule_id)

    def journal(self, topic_id: str) -> list[JournalEntry]:
        with self._changed:
            return self._gate.journal(topic_id)

    def call_count(self) -> int:
        with self._changed:
            return self._gate.call_count()

    def forget(self) -> None:
        with self._changed:
            self._gate.forget()

    def note_stream(self, event: StreamEvent) -> None:
        with self._changed:
            self._gate.note_stream(event)

    def stream_events(self, topic_id: str) -> list[StreamEvent]:
        with self._changed:
            return self._gate.stream_events(topic_id)

    def proxy_lag_s(self, since_s: float) -> float:
        return self.proxy_lag.seconds_since(since_s)


def local_gate(endpoint: ControlEndpoint) -> GateService | None:
    """The service behind the endpoint, if it runs in this process and so needs no connection."""
    return _IN_THIS_PROCESS.get(endpoint.port)


def remote_gate(endpoint: ControlEndpoint) -> GateService:
    """The methods that a `GateService` exposes, from another process."""
    return remote(GateService, endpoint, "gate")
