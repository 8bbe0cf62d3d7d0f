"""Faults on one check's requests. A plugin's keys are its own, so rules count requests."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import InitVar, dataclass
from typing import Any

from tiercheck.faults.rules import Phase, S3Action
from tiercheck.plugin.jvm import Pending
from tiercheck.stores.kinds import AnyPlace, backend_of
from tiercheck.stores.proxy.requests import RequestKind, StoreRequest, UploadStep
from tiercheck.stores.proxy.server import StoreProxy
from tiercheck.waiting.fault import InjectedFault
from tiercheck.waiting.waits import Waits


@dataclass(eq=False)
class RequestFault(InjectedFault):
    """A fault on the requests of a plugin that is called directly."""

    wait: InitVar[Waits]
    kind: RequestKind
    action: S3Action | None  # None holds the request until the fault is healed
    phase: Phase
    spared: int  # how many requests still pass before it begins
    max_hits: int | None = None
    hits: int = 0

    def __post_init__(self, wait: Waits) -> None:
        super().__init__(wait.faults)
        self.healed = threading.Event()

    def has_fired(self) -> bool:
        """Whether any request has met the fault."""
        return self.hits > 0

    def heal(self) -> None:
        """Ends the fault, and releases the requests that it holds."""
        self.healed.set()

    def __str__(self) -> str:
        return f"{self.action or 'a hold'} {self.phase} a {self.kind}"


class RequestFaults:
    """`plugin.faults`: a proxy between the plugin and its store, and the faults in it."""

    def __init__(self, place: AnyPlace, delete: Callable[[str], None], wait: Waits) -> None:
        self._wait = wait
        self._lock = threading.Lock()
        self._faults: list[RequestFault] = []
        self._open_uploads: list[str] = []
        self.uploads_begun = 0
        reached_by = backend_of(place).protocol(place)
        assert reached_by is not None
        protocol, port = reached_by
        self.proxy = StoreProxy(port, protocol, self._decide, delete=delete)

    def inject(
        self,
        action: S3Action,
        kind: RequestKind,
        *,
        after: int = 0,
        phase: Phase = Phase.BEFORE,
        times: int | None = None,
    ) -> RequestFault:
        """Answers requests of this kind with the action, retries included.

        The first `after` requests pass, and with `times` the fault heals after that many.
        """
        self._faults.append(RequestFault(self._wait, kind, action, phase, after, times))
        return self._faults[-1]

    def hold(
        self, kind: RequestKind, *, after: int = 0, phase: Phase = Phase.BEFORE
    ) -> RequestFault:
        """Holds each request of this kind but the first `after`, until the fault is healed."""
        self._faults.append(RequestFault(self._wait, kind, None, phase, after))
        return self._faults[-1]

    @contextmanager
    def counting(self, kind: RequestKind) -> Iterator[RequestFault]:
        """Counts the requests of this kind during the block, in the `hits` of what it yields."""
        counter = self.inject(S3Action.PASS, kind).may_stay_idle()
        try:
            yield counter
        finally:
            counter.heal()

    def wait_until_hit(self, hold: RequestFault, call: Pending[Any]) -> None:
        """Waits until a request is held, or the call has ended without making one."""
        self._wait.poll(f"{call.call} is held", lambda: hold.hits or call.has_ended)

    def open_uploads(self) -> list[str]:
        """The keys of the uploads in parts that the store has begun and not ended."""
        return list(self._open_uploads)

    def wait_until_quiet(self) -> None:
        """Waits until no request is under way in the proxy."""
        self._wait.poll("no request is under way", lambda: not self.proxy.requests_under_way)

    def heal_all(self) -> None:
        """Ends every fault."""
        for fault in self._faults:
            fault.heal()

    def close(self) -> None:
        """Ends every fault, and stops the proxy."""
        self.heal_all()
        self.proxy.close()

    def _decide(self, request: StoreRequest) -> S3Action:
        with self._lock:
            if request.phase is Phase.AFTER:
                self._note_upload(request)
            if (fault := self._fault_for(request)) is None:
                return S3Action.PASS
        if fault.action is None:
            fault.healed.wait()
            return S3Action.PASS
        # Where keys are deleted one by one, whichever the layout, that is a failed key.
        is_lone_key = fault.action is S3Action.FAIL_ONE_KEY and not request.meaning.is_batch_delete
        return S3Action.UNAVAILABLE if is_lone_key else fault.action

    def _fault_for(self, request: StoreRequest) -> RequestFault | None:
        for fault in self._faults:
            is_for_it = (fault.kind, fault.phase) == (request.kind, request.phase)
            if is_for_it and not fault.healed.is_set():
                if not fault.spared:
                    fault.hits += 1
                    if fault.hits == fault.max_hits:
                        fault.heal()
                    return fault
                fault.spared -= 1
        return None

    def _note_upload(self, request: StoreRequest) -> None:
        if request.meaning.upload is UploadStep.OPENS:
            # Each of Azure's blocks says so again, while S3 can have two uploads of one key.
            if request.method == "POST" or request.keys[0] not in self._open_uploads:
                self.uploads_begun += 1
                self._open_uploads.append(request.keys[0])
        elif request.meaning.upload is UploadStep.ENDS:
            for key in set(request.keys).intersection(self._open_uploads):
                self._open_uploads.remove(key)
