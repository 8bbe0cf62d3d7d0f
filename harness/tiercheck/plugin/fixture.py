"""The `plugin` fixture: one check's access to a RemoteStorageManager. It owns what it creates."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from random import Random
from typing import Any
from uuid import UUID

from msgspec.structs import replace

from tiercheck.config.secret import Secret
from tiercheck.errors import TargetUnavailable
from tiercheck.faults.toxics import Link
from tiercheck.infra.process import LOOPBACK
from tiercheck.infra.toxiproxy_server import ToxiproxyServer
from tiercheck.kafka.cluster_handle import Control
from tiercheck.outcomes import Inconclusive, NotRun, PromiseBroken
from tiercheck.plugin import segments
from tiercheck.plugin.failure_story import failure_story, shortened
from tiercheck.plugin.jvm import DEFAULT_HEAP_MIB, QUICK_START, Jvm
from tiercheck.plugin.outcome import Misbehaved
from tiercheck.plugin.request_faults import RequestFaults
from tiercheck.plugin.sandbox import DEFAULT_KEY_PREFIX, Sandbox
from tiercheck.plugin.segments import IndexType, LocalSegment, SegmentMetadata
from tiercheck.plugin.storage_manager import StorageManager
from tiercheck.plugin.subject import Subject
from tiercheck.stores.base import ObjectStore, StoreError
from tiercheck.stores.kinds import backend_of
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck.stores.s3.gateway.gateway import S3Gateway
from tiercheck.waiting.clock import SystemClock
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.waiting.waits import Waits

_WHY_MISSING = {
    Control.STORE: "the plugin's store cannot be listed",
    Control.S3_FAULTS: "the plugin's requests do not pass the proxy, which injects the faults",
}
_WHY_MISSING[Control.STORE_LINK] = _WHY_MISSING[Control.S3_FAULTS]


class Jvms:
    """Two JVMs stand for two brokers. They outlast a check, since each takes seconds to warm."""

    def __init__(self, subject: Subject, log_folder: Path, log_name: str = "jvm") -> None:
        self.subject = subject
        self._log_name = log_name
        self.log_folder = log_folder
        self._by_broker: dict[int, Jvm] = {}
        self._serials = count(1)

    def of_broker(self, broker_id: int) -> Jvm:
        """The JVM that stands for this broker. One that has ended is replaced."""
        if (jvm := self._by_broker.get(broker_id)) is None or not jvm.is_alive:
            jvm = self._by_broker[broker_id] = self.new(DEFAULT_HEAP_MIB, QUICK_START)
        return jvm

    def new(self, heap_mib: int, options: Sequence[str]) -> Jvm:
        """Starts a further JVM, which the caller must close."""
        log = self.log_folder / f"{self._log_name}-{os.getpid()}-{next(self._serials)}.log"
        return Jvm(self.subject, log, heap_mib=heap_mib, options=options)

    def close(self) -> None:
        """Ends the JVMs that stand for brokers."""
        while self._by_broker:
            self._by_broker.popitem()[1].close()


class Plugin:
    """The `plugin` fixture, through which a check makes segments and instances of the plugin.

    All that it creates is removed when the check ends. It has a `wait` (`Waits`), a seeded
    `random`, and the `subject` that is certified.
    """

    def __init__(self, jvms: Jvms, random: Random, needs: Sequence[object] = ()) -> None:
        self.subject = jvms.subject
        self.random = random
        self.wait = Waits(SystemClock(), Deadlines(self.subject.call_timeout_s, prompt_s=5))
        self.notes: list[str] = []
        self.jvms_used: list[Jvm] = []
        self._jvms = jvms
        self._needs = needs
        self._cleanup = ExitStack()
        self._managers: list[StorageManager] = []
        self._copied: list[LocalSegment] = []
        self._serials = count()
        self._gateway: S3Gateway | None = None
        self._topic_id = self.new_id()

    def __enter__(self) -> "Plugin":
        for need in self._needs:
            if isinstance(need, Control) and need in _WHY_MISSING and not self.has(need):
                raise NotRun(_WHY_MISSING[need])
        self.place = Sandbox(self.subject)
        self._cleanup.callback(self.place.close)
        return self

    def __exit__(self, *exception: object) -> None:
        with self._cleanup:
            if self._gateway is not None:
                self._gateway.stop()
            if "faults" in vars(self):
                self.faults.close()
            with suppress(PromiseBroken, Inconclusive):  # other checks judge delete and close
                self._remove_unseen()
            for manager in self._managers:
                with suppress(Misbehaved):
                    if not manager.is_closed:
                        manager.try_close()
                manager.forget()

    def has(self, control: Control) -> bool:
        """Whether the harness can do this with the plugin's store."""
        return control in self.subject.controls

    def note(self, warning: str) -> None:
        """Tells the vendor something in the report that breaks no requirement."""
        if warning not in self.notes:
            self.notes.append(warning)

    @contextmanager
    def arranging(self) -> Iterator[None]:
        """Makes a failure in the block inconclusive, since it belongs to another requirement."""
        try:
            yield
        except Misbehaved:
            raise
        except PromiseBroken as broken:
            raise Inconclusive(f"could not be set up: {broken}") from None

    def new_id(self) -> UUID:
        """A segment ID or a topic ID that follows from the run's seed."""
        return UUID(int=self.random.getrandbits(128), version=4)

    def segment(
        self, size_bytes: int = 20_000, *, has_aborts: bool = True, **metadata: Any
    ) -> LocalSegment:
        """Makes a segment of new bytes under a new ID.

        `metadata` sets fields of `SegmentMetadata`.
        """
        serial = next(self._serials)
        start_offset = metadata.pop("start_offset", 100_000 * serial)
        log = self.place.folder / f"segment-{serial}"
        positions = segments.write_log(log, size_bytes, start_offset, self.random)
        indexes = segments.build_indexes(start_offset, positions, self.random)
        if not has_aborts:
            del indexes[IndexType.TRANSACTION]
        usual = SegmentMetadata(
            topic="tiercheck",
            topic_id=self._topic_id,
            partition=0,
            segment_id=self.new_id(),
            start_offset=start_offset,
            end_offset=start_offset + len(positions) - 1,
            size_bytes=size_bytes,
            leader_epochs=segments.leader_epochs(start_offset),
            has_transaction_index=has_aborts,
        )
        return LocalSegment(usual, log, indexes).having(**metadata)

    def stored(self, segment: LocalSegment | None = None) -> LocalSegment:
        """Has `leader` copy a segment, by default a new one, for a check of what comes after."""
        with self.arranging():
            return self.leader.copy(segment or self.segment())

    @cached_property
    def leader(self) -> StorageManager:
        """The configured instance that stands for the partition's leader, in broker 1's JVM."""
        return self.open(self.jvm(1))

    def cold(self) -> StorageManager:
        """A new instance with empty caches, in another JVM than the leader's."""
        return self.open(self.jvm(2), broker_id=2)

    def jvm(self, broker_id: int = 1) -> Jvm:
        """The JVM that stands for this broker. Other checks use it before and after this one."""
        return self._using(self._jvms.of_broker(broker_id))

    def own_jvm(
        self, *, heap_mib: int = DEFAULT_HEAP_MIB, options: Sequence[str] = QUICK_START
    ) -> Jvm:
        """Starts a JVM for this check alone, with a heap and options of its choice."""
        jvm = self._jvms.new(heap_mib, options)
        self._cleanup.callback(jvm.close)
        return self._using(jvm)

    def unconstructed(self, jvm: Jvm) -> StorageManager:
        """A place for an instance in the JVM, whose constructor has yet to be called."""
        self._managers.append(StorageManager(jvm, self.place.folder, self._copied))
        return self._managers[-1]

    def unconfigured(self, jvm: Jvm) -> StorageManager:
        """A new instance in the JVM, whose `configure` has yet to be called."""
        manager = self.unconstructed(jvm)
        with self.arranging():
            manager.try_construct().expect_success()
        return manager

    def open(
        self, jvm: Jvm, *, broker_id: int = 1, key_prefix: str = DEFAULT_KEY_PREFIX
    ) -> StorageManager:
        """A new instance in the JVM, configured as this broker would configure it."""
        manager = self.unconfigured(jvm)
        settings = self.settings(broker_id=broker_id, key_prefix=key_prefix)
        with self.arranging():
            manager.try_configure(settings).expect_success()
        return manager

    def settings(
        self, *, broker_id: int = 1, key_prefix: str = DEFAULT_KEY_PREFIX
    ) -> dict[str, Secret | int]:
        """Exactly the map that this Kafka release hands to `configure`."""
        ids = self.subject.ids_of(broker_id)
        return {**self.place.settings(proxy_port=self._proxy_port(), key_prefix=key_prefix), **ids}

    @property
    def store(self) -> ObjectStore:
        """The plugin's store, which the harness reads directly and past every fault."""
        if not self.has(Control.STORE):
            raise NotRun(_WHY_MISSING[Control.STORE])
        return self.place.stores[self.subject.visibility]

    def keys(self) -> set[str]:
        """The keys of all objects in the check's part of the store."""
        return {stored.key for stored in self.store.list()}

    @cached_property
    def faults(self) -> RequestFaults:
        """Faults on the plugin's requests. The check must declare `Control.S3_FAULTS`."""
        assert self.place.on_server is not None
        return RequestFaults(self.place.on_server, self.store.delete, self.wait)

    @cached_property
    def link(self) -> Link:
        """The TCP link to the store, for toxics. The check must declare `Control.STORE_LINK`."""
        log = self._jvms.log_folder / f"toxiproxy-{os.getpid()}.log"
        server = ToxiproxyServer(Path(self.subject.toxiproxy or ""), self.place.folder, log)
        self._cleanup.callback(server.stop)
        link = server.add_link("store", self.faults.proxy.port)
        server.start()
        return link

    def lift_store_limits(self) -> None:
        """Makes our store take every key that its cloud takes. Call it before any instance opens.

        The keys that `store` lists are then not the plugin's own.
        """
        bucket, limit = self.place.on_server, self.subject.longest_key_part
        if limit is None or not isinstance(bucket, S3Bucket) or not self.has(Control.S3_FAULTS):
            return
        behind_proxy = replace(bucket, endpoint_url=f"http://{LOOPBACK}:{self.faults.proxy.port}")
        self._gateway = gateway = S3Gateway(behind_proxy, folds_keys_at=limit)
        gateway.start()
        virtual = replace(bucket, endpoint_url=f"http://{LOOPBACK}:{gateway.port}")
        backend_of(virtual).new_place(virtual, bucket.name)

    def loss_of_store(self) -> TargetUnavailable | None:
        """The error to report if the store or a proxy of ours has gone, which is not the plugin's
        fault.
        """
        if "faults" in vars(self) and self.faults.proxy.breakdown:
            return TargetUnavailable(self.faults.proxy.breakdown)
        try:
            if self.has(Control.STORE):
                self.keys()
        except StoreError as error:
            return TargetUnavailable(f"the store no longer answers: {error}")
        return None

    def failure_story(self) -> str:
        """The plugin's last stack trace and the store's requests around it, without secrets."""
        thrown = [each for jvm in self.jvms_used for each in jvm.latest_exceptions]
        exchanges = self.faults.proxy.traffic.latest() if "faults" in vars(self) else []
        return shortened(self.subject.scrubber().scrub(failure_story(thrown, exchanges)))

    def _proxy_port(self) -> int | None:
        if self._gateway is not None:
            return self._gateway.port
        if Control.STORE_LINK in self._needs:
            return self.link.port
        # Also without a fault, so that a failure can show the requests.
        return self.faults.proxy.port if self.has(Control.S3_FAULTS) else None

    def _using(self, jvm: Jvm) -> Jvm:
        if jvm not in self.jvms_used:
            jvm.begin_check()
            self.jvms_used.append(jvm)
        return jvm

    def _remove_unseen(self) -> None:
        """Only the plugin can clear a store that we cannot see."""
        if self._copied and not self.has(Control.STORE):
            manager = self.open(self.jvm())
            for segment in {each.metadata.segment_id: each for each in self._copied}.values():
                manager.start_delete(segment).outcome()
