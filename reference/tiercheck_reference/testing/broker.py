"""The test's side: starts the broker, calls it, and removes every trace of it."""

import re
import selectors
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Self, get_args

import javaproperties
import msgspec

from tiercheck.errors import TiercheckError
from tiercheck_reference.testing.calls import (
    Act,
    Call,
    CreateTopic,
    DisturbStore,
    Offsets,
    Reply,
    StoreWork,
)

Settings = Mapping[str, str | int | float | bool]

_DEFAULTS: Settings = {
    "listeners": "PLAINTEXT://127.0.0.1:0",
    "remote.log.storage.system.enable": True,
    "remote.log.manager.task.interval.ms": 25,
    "log.retention.check.interval.ms": 100,
    "log.cleaner.backoff.ms": 25,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 100,
    "group.min.session.timeout.ms": 1,
}
_START_TIMEOUT_S = 60
_REPLY_GRACE_S = 10  # so that the broker gets to say what it was waiting for
_READ_BYTES = 64 * 1024
_SHOWN_LOG_LINES = 5


class BrokerError(TiercheckError):
    """The broker did not start, or could not do what it was asked. The message says why."""


class TieringBroker:
    """A Kafka-compatible broker with tiering on, in a process of its own, on a free loopback port.

        with TieringBroker() as broker:
            broker.create_topic("orders")
            write_orders(broker.bootstrap_servers)
            broker.evict("orders")  # every order is now read from the store

    `settings` are Kafka's broker settings. Each call takes at most about `timeout_s`. It covers
    what the broker has acknowledged, so flush your producer first. The data is gone on exit.
    """

    def __init__(self, settings: Settings | None = None, *, timeout_s: float = 30) -> None:
        if not 0 < timeout_s <= 24 * 3600:
            raise ValueError(f"timeout_s must be above 0 and at most a day, not {timeout_s}")
        self._settings = _texts({**_DEFAULTS, **(settings or {})})
        self._timeout_s = timeout_s
        self._lock = threading.Lock()
        self._serials = count(1)
        self._cleanup = ExitStack()
        self._running: _Process | None = None
        self._address = ""

    def __enter__(self) -> Self:
        if self._running is not None:
            raise BrokerError("the broker is already running")
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tiercheck-")))
            places = {"log.dir": str(folder / "logs"), "rsm.config.dir": str(folder / "remote")}
            process = _Process(folder, places | self._settings)
            stack.callback(process.kill)
            self._address = process.reply(0, _START_TIMEOUT_S).address
            self._running, self._cleanup = process, stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running = None
        self._cleanup.close()

    @property
    def bootstrap_servers(self) -> str:
        """HOST:PORT, for any Kafka client."""
        self._process()
        return self._address

    def create_topic(
        self,
        name: str,
        settings: Settings | None = None,
        *,
        partitions: int = 1,
        tiered: bool = True,
    ) -> None:
        """`settings` are Kafka's topic settings. A client may create topics just as well."""
        texts = _texts({"remote.storage.enable": tiered, **(settings or {})})
        self._call("create", CreateTopic(name, partitions, texts))

    def seal(self, topic: str, partition: int | None = None) -> None:
        """Rolls the active segment, by default of every partition, and writes no record.

        Uploads, retention and the cleaner then treat it as the topic's settings say.
        """
        self._call("seal", Act("seal", topic, partition))

    def evict(self, topic: str, partition: int | None = None) -> None:
        """Seals, uploads and deletes the local copies, so that every record is only in the store.

        Local retention and the copy lag are waived. An open transaction is an error.
        """
        self._call("evict", Act("evict", topic, partition))

    def compact(self, topic: str, partition: int | None = None) -> None:
        """Seals, and cleans the whole log, so that only each key's latest record is left.

        The dirty ratio and `min.compaction.lag.ms` are waived. A tombstone stays until a pass
        that comes `delete.retention.ms` after its first. An open transaction is an error.
        """
        self._call("compact", Act("compact", topic, partition))

    def offsets(self, topic: str, partition: int = 0) -> Offsets:
        """Where the partition starts, where its local part starts, and where it ends."""
        return self._call("look at", Act("offsets", topic, partition)).offsets[0]

    def slow_store(self, delay_s: float, *work: StoreWork) -> None:
        """Delays each of the store's "uploads", "reads" or "deletes", by default all three.

        A fetch gets no records while a read takes longer than `remote.fetch.max.wait.ms`.
        """
        if not 0 <= delay_s <= 24 * 3600:
            raise ValueError(f"delay_s must be from 0 to a day, not {delay_s}")
        self._disturb(work, delay_s=delay_s)

    def fail_store(self, *work: StoreWork) -> None:
        """Makes the store's "uploads", "reads" or "deletes" fail, by default all three.

        A fetch of remote data then gets KAFKA_STORAGE_ERROR, which clients retry.
        """
        self._disturb(work, fails=True)

    def heal_store(self, *work: StoreWork) -> None:
        """Ends `slow_store` and `fail_store`, also for the calls that are waiting."""
        self._disturb(work)

    def log_text(self) -> str:
        """All that the broker has logged."""
        return self._process().log_text()

    def _process(self) -> "_Process":
        if self._running is None:
            raise BrokerError("the broker is not running; use it in a `with` block")
        return self._running

    def _disturb(
        self, work: tuple[StoreWork, ...], delay_s: float = 0, fails: bool = False
    ) -> None:
        kinds = get_args(StoreWork)
        if unknown := [each for each in work if each not in kinds]:
            raise ValueError(f"the store's work is {', '.join(kinds)}, and not {unknown[0]!r}")
        self._call("disturb", DisturbStore(work or kinds, float(delay_s), fails))

    def _call(self, verb: str, work: CreateTopic | Act | DisturbStore) -> Reply:
        subject = "the store" if isinstance(work, DisturbStore) else repr(work.topic)
        with self._lock:
            process, serial = self._process(), next(self._serials)
            line = msgspec.json.encode(Call(serial, work, self._timeout_s))
            try:
                msgspec.json.decode(line, type=Call)
            except msgspec.ValidationError as error:
                raise TypeError(f"cannot {verb} {subject}: {error}") from None
            process.send(line)
            reply = process.reply(serial, self._timeout_s + _REPLY_GRACE_S)
        if reply.error is not None:
            raise BrokerError(f"cannot {verb} {subject}: {reply.error}")
        return reply


class _Process:
    """It ends by itself when its standard input closes, so it does not outlive a killed test."""

    def __init__(self, folder: Path, settings: Mapping[str, str]) -> None:
        properties, self._log = folder / "server.properties", folder / "broker.log"
        properties.write_text(javaproperties.dumps(settings, timestamp=False), encoding="ascii")
        self._unread = b""
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(
                # -P keeps the project's own modules from hiding those that the broker needs.
                [sys.executable, "-P", "-m", "tiercheck_reference.testing.server", properties],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # at Ctrl-C, the test's clients still get to close
            )

    def kill(self) -> None:
        with self._child:
            self._child.kill()

    def log_text(self) -> str:
        return self._log.read_text(errors="replace")

    def send(self, line: bytes) -> None:
        assert self._child.stdin is not None
        with suppress(BrokenPipeError):  # `reply` will tell why
            self._child.stdin.write(line + b"\n")

    def reply(self, serial: int, within_s: float) -> Reply:
        """Skips the replies to calls that were interrupted."""
        deadline_s = time.monotonic() + within_s
        while True:
            while b"\n" not in self._unread:
                self._unread += self._read(deadline_s)
            line, _, self._unread = self._unread.partition(b"\n")
            if (reply := msgspec.json.decode(line, type=Reply)).serial == serial:
                return reply

    def _read(self, deadline_s: float) -> bytes:
        assert self._child.stdout is not None
        with selectors.DefaultSelector() as selector:
            selector.register(self._child.stdout, selectors.EVENT_READ)
            if not selector.select(deadline_s - time.monotonic()):
                raise BrokerError(f"the broker does not answer: {self._last_words()}")
        if not (data := self._child.stdout.read(_READ_BYTES)):
            raise BrokerError(f"the broker has exited: {self._last_words()}")
        return data

    def _last_words(self) -> str:
        """Without the place in a file that the user never wrote."""
        tail = "\n".join(self.log_text().splitlines()[-_SHOWN_LOG_LINES:])
        return re.sub(r"tiercheck-broker: (.*server\.properties, line \d+: )?", "", tail)


def _texts(settings: Settings) -> dict[str, str]:
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in settings.items()
    }
