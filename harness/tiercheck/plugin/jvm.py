"""The Java driver as a child process. Whatever the plugin does to it ends only that process."""

import os
import secrets
import signal
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from tiercheck.config.scrubbing import ScrubbedLog, Scrubber
from tiercheck.config.secret import Secret
from tiercheck.errors import TargetUnavailable
from tiercheck.own_files import note_output
from tiercheck.plugin.outcome import Misbehaved, Nothing, Outcome, Thrown, ThrownAt
from tiercheck.plugin.subject import Subject
from tiercheck.stores.gcs.backend import GCS_PROJECT

T = TypeVar("T")

DEFAULT_HEAP_MIB = 1024
LARGE_SEGMENT_HEAP_MIB = 256  # too little for a plugin that holds a large segment in memory
MAX_OUTPUT_BYTES = 32 * 1024 * 1024  # in one check

_KEPT_OUTPUT_BYTES = 1024 * 1024
_KEPT_EXCEPTIONS = 3
_START_TIMEOUT_S = 120
_OUT_OF_MEMORY = "java.lang.OutOfMemoryError"
_OPTIONS = (
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-CreateCoredumpOnCrash",
    "-Djava.net.preferIPv4Stack=true",
    "-Dfile.encoding=UTF-8",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
)
QUICK_START = ("-XX:TieredStopAtLevel=1",)


def bare_environment(subject: Subject, home: Path) -> dict[str, str]:
    """The environment of a plugin's JVM, which finds only the credentials that it is given."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(home),
        "LC_ALL": "C.UTF-8",
        "AWS_EC2_METADATA_DISABLED": "true",
        # Without these, Google's client asks a metadata server for its project.
        "GOOGLE_CLOUD_PROJECT": GCS_PROJECT,
        "NO_GCE_CHECK": "true",
    } | {name: value.revealed for name, value in subject.environment.items()}


class Resources(msgspec.Struct, frozen=True):
    """What a JVM holds open, to see whether a plugin leaks."""

    descriptors: int  # files and sockets
    threads: tuple[str, ...]


class _Reply(msgspec.Struct):
    id: int
    value: dict[str, Any]
    thrown: Thrown | None = None


class _Interrupted(msgspec.Struct):
    was_running: bool


class Jvm:
    """A JVM with the plugin on its class path, in which the driver makes the calls."""

    def __init__(
        self,
        subject: Subject,
        log: Path,
        *,
        heap_mib: int = DEFAULT_HEAP_MIB,
        options: Sequence[str] = QUICK_START,
    ) -> None:
        self.call_timeout_s = subject.call_timeout_s
        # A check may give it to the plugin, to see whether that prints its settings.
        self.canary = Secret(secrets.token_hex(16))
        self.has_shown_a_secret = False
        self.log = note_output(log)
        self.latest_exceptions: deque[ThrownAt] = deque(maxlen=_KEPT_EXCEPTIONS)
        self._heap_mib = heap_mib
        self._work_folder = subject.work_folder + os.sep
        self._scrubber = subject.scrubber(self.canary)
        self._credentials = Scrubber((*subject.credentials(), self.canary))
        self._ids = count()
        self._lock = threading.Lock()
        self._sending = threading.Lock()
        self._waiting: dict[int, Future[_Reply | None]] = {}
        self._ending: tuple[str, str] | None = None
        self._output_bytes = 0
        self._printed = threading.Event()
        self._marker = f"tiercheck: checkpoint {secrets.token_hex(4)}"
        self._spawn(subject, (f"-Xmx{heap_mib}m", *options))
        self._send({"name": subject.class_name, "classpath": os.pathsep.join(subject.classpath)})
        try:
            self.start("jvm.resources", Resources, "the start").outcome(within_s=_START_TIMEOUT_S)
        except Misbehaved as error:  # no code of the plugin has run yet
            cause = error.violations[0].observed
            tail = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
            raise TargetUnavailable(f"the Java driver did not start: {cause}\n{tail}") from None

    @property
    def is_alive(self) -> bool:
        """Whether the JVM still takes calls."""
        return self._ending is None

    def start(
        self, method: str, returns: type[T], call: str, /, **arguments: object
    ) -> "Pending[T]":
        """Starts a method of the driver on a thread of its own. `call` names it in messages."""
        reply: Future[_Reply | None] = Future()
        with self._lock:
            number = next(self._ids)
            if self._ending is None:
                self._waiting[number] = reply
            else:
                reply.set_result(None)
        self._send({"id": number, "method": method, **arguments})
        return Pending(self, number, reply, returns, call)

    def call(self, method: str, returns: type[T], call: str, /, **arguments: object) -> Outcome[T]:
        """Like `start`, but waits for the outcome."""
        return self.start(method, returns, call, **arguments).outcome()

    def resources(self) -> Resources:
        """Counts the JVM's open files and sockets, and lists its threads."""
        found = self.call("jvm.resources", Resources, "a count of threads").expect_success()
        return replace(found, threads=tuple(map(self._scrubber.scrub, found.threads)))

    def catch_up_with_output(self) -> None:
        """Returns once all that the plugin has printed so far has been read."""
        self._printed.clear()
        self.call("jvm.print", Nothing, "printing a line", line=self._marker)
        self._printed.wait(self.call_timeout_s)

    def begin_check(self) -> None:
        """Starts the count of the plugin's output anew, since its limit holds for each check."""
        self._output_bytes = 0
        self.latest_exceptions.clear()

    def kill(self, kind: str = "jvm-killed", observed: str = "the harness killed the JVM") -> None:
        """Kills the JVM, and returns once it is gone. Calls in flight end as `Misbehaved`."""
        with self._lock:
            self._ending = self._ending or (kind, observed)
            if self._process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)  # with the plugin's children
                self._process.wait()
            waiting, self._waiting = self._waiting, {}
        with self._sending, suppress(OSError):
            self._requests.close()
        for reply in waiting.values():
            reply.set_result(None)

    def close(self) -> None:
        """Kills the JVM, and waits until its output is in the log."""
        self.kill()
        self._output.wait_for_end()

    def misbehaviour(self, call: str) -> Misbehaved:
        """The violation for a call that met the end of the JVM."""
        assert self._ending is not None
        return Misbehaved(self._ending[0], call, self._ending[1])

    def scrubbed(self, thrown: Thrown) -> Thrown:
        """The exception without secrets or temporary paths.

        If it is out of memory, the JVM is killed.
        """
        if _OUT_OF_MEMORY in thrown.types:
            self._ran_out_of_memory()
        # The broker logs what a plugin throws.
        self.has_shown_a_secret |= any(map(self._credentials.finds, thrown.messages))
        # Without the temporary folder's name, two runs can be compared.
        *messages, trace = (
            self._scrubber.scrub(text.replace(self._work_folder, ""))
            for text in (*thrown.messages, thrown.trace)
        )
        return replace(thrown, messages=tuple(messages), trace=trace)

    def _spawn(self, subject: Subject, options: Sequence[str]) -> None:
        home = Path(tempfile.mkdtemp(prefix="jvm-", dir=subject.work_folder))
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        command = [subject.java, *_OPTIONS, *subject.jvm_options, *options]
        command += [f"-Duser.home={home}", f"-Djava.io.tmpdir={home}"]
        command += ["-cp", os.pathsep.join(subject.driver_classpath), "tiercheck.driver.Driver"]
        try:
            self._process = subprocess.Popen(
                [*command, f"/dev/fd/{their_requests}", f"/dev/fd/{their_replies}"],
                cwd=home,
                env=bare_environment(subject, home),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(their_requests, their_replies),
                start_new_session=True,
            )
        except OSError as error:
            raise TargetUnavailable(f"cannot start the Java driver: {error}") from error
        finally:
            os.close(their_requests)
            os.close(their_replies)
        assert self._process.stdout is not None
        self._output = ScrubbedLog(
            self._process.stdout,
            self.log,
            self._scrubber,
            max_bytes=_KEPT_OUTPUT_BYTES,
            on_line=self._watch,
        )
        threading.Thread(target=self._receive, daemon=True).start()

    def _send(self, request: dict[str, object]) -> None:
        with self._sending, suppress(OSError, ValueError):  # the receiver reports a death
            self._requests.write(msgspec.json.encode(request) + b"\n")
            self._requests.flush()

    def _receive(self) -> None:
        with self._replies, suppress(msgspec.DecodeError):  # a last line that was cut short
            for line in self._replies:
                reply = msgspec.json.decode(line.decode(errors="replace"), type=_Reply)
                with self._lock:
                    waiter = self._waiting.pop(reply.id, None)
                if waiter is not None:
                    waiter.set_result(reply)
        self._output.wait_for_end()  # it may name the cause
        self.kill("jvm-exit", "the JVM ended")

    def _watch(self, line: str) -> None:
        self._output_bytes += len(line)
        self.has_shown_a_secret |= self._credentials.finds(line)
        if self._marker in line:
            self._printed.set()
        elif line.startswith(f"Terminating due to {_OUT_OF_MEMORY}"):
            self._ran_out_of_memory()
        elif self._output_bytes > MAX_OUTPUT_BYTES and self.is_alive:
            self.kill("output-flood", f"it printed over {MAX_OUTPUT_BYTES >> 20} MiB")

    def _ran_out_of_memory(self) -> None:
        self.kill("out-of-memory", f"it ran out of memory, with a heap of {self._heap_mib} MiB")


class Pending(Generic[T]):
    """A call that runs on a thread of its own in the JVM."""

    def __init__(
        self, jvm: Jvm, number: int, reply: Future[_Reply | None], returns: type[T], call: str
    ) -> None:
        self._jvm = jvm
        self._number = number
        self._reply = reply
        self._returns = returns
        self.call = call

    @property
    def has_ended(self) -> bool:
        """Whether the call has returned or thrown, or its JVM has ended."""
        return self._reply.done()

    def interrupt(self) -> bool:
        """Interrupts the call's thread, and tells whether the call was still running."""
        asked = self._jvm.start("jvm.interrupt", _Interrupted, "an interrupt", call=self._number)
        return asked.outcome().value.was_running

    def outcome(self, *, within_s: float | None = None) -> Outcome[T]:
        """Waits for the call's end.

        One that takes too long has its JVM killed, and is `Misbehaved`.
        """
        within_s = self._jvm.call_timeout_s if within_s is None else within_s
        try:
            self._reply.result(within_s)
        except TimeoutError:
            self._jvm.kill("hang", f"no answer to {self.call} within {within_s:g} s")
        if (reply := self._reply.result()) is None:
            raise self._jvm.misbehaviour(self.call)
        thrown = reply.thrown and self._jvm.scrubbed(reply.thrown)
        if thrown:
            self._jvm.latest_exceptions.append(ThrownAt(time.monotonic(), self.call, thrown))
        if thrown and _OUT_OF_MEMORY in thrown.types:
            raise self._jvm.misbehaviour(self.call)
        return Outcome(self.call, msgspec.convert(reply.value, self._returns), thrown)
