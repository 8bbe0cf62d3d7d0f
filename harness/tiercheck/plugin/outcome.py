"""How a call to a plugin ended, and the assertions about that."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import msgspec

from tiercheck.outcomes import PromiseBroken, Violation, broken
from tiercheck.waiting.waits import shorten

T = TypeVar("T", covariant=True)

_STORAGE = "org.apache.kafka.server.log.remote.storage."
# The names of Java exceptions, for `Outcome.threw` and `Outcome.expect_exception`.
STORAGE_EXCEPTION = _STORAGE + "RemoteStorageException"
NOT_FOUND = _STORAGE + "RemoteResourceNotFoundException"
RETRIABLE = _STORAGE + "RetriableRemoteStorageException"


class Misbehaved(PromiseBroken):
    """The plugin hung, ended the JVM, ran out of memory or flooded its output.

    No check allows that.
    """

    def __init__(self, kind: str, call: str, observed: str) -> None:
        super().__init__(Violation(kind, f"{call} to return or throw", observed))


class Thrown(msgspec.Struct, frozen=True):
    """A Java exception, with its causes."""

    types: tuple[str, ...]  # its class, and then each superclass
    messages: tuple[str, ...]  # its own, and then each cause's
    frames: tuple[str, ...] = ()  # its own first ones
    trace: str = ""  # as Java prints it, with its causes

    def __str__(self) -> str:
        causes = f"; caused by {shorten(self.messages[-1])}" if len(self.messages) > 1 else ""
        return " ".join((shorten(self.messages[0]) + causes).split())


class ThrownAt(NamedTuple):
    """An exception, with the call that it ended and the monotonic time of that."""

    at_s: float
    call: str
    thrown: Thrown


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """How a call to the plugin ended: with a value, or with an exception."""

    call: str  # as a reader would name it
    value: T  # as far as the call got
    thrown: Thrown | None

    def threw(self, class_name: str) -> bool:
        """Whether the call threw this class or a subclass of it."""
        return self.thrown is not None and class_name in self.thrown.types

    def expect_success(self) -> T:
        """Returns the call's value, or fails the check if it threw."""
        if self.thrown is not None:
            raise self.unexpected("call-failed", "to succeed")
        return self.value

    def expect_exception(self, class_name: str) -> None:
        """Fails the check unless the call threw this class or a subclass of it."""
        if not self.threw(class_name):
            raise self.unexpected("wrong-exception", f"to throw {class_name.rpartition('.')[2]}")

    def unexpected(self, kind: str, expected: str) -> PromiseBroken:
        """A violation to raise, which says what the call was expected to do and what it did."""
        thrown = self.thrown.types[0] if self.thrown else None
        return broken(kind, expected=f"{self.call} {expected}", observed=str(self), thrown=thrown)

    def __str__(self) -> str:
        return str(self.thrown or self.value)


class Nothing(msgspec.Struct, frozen=True):
    """The value of a call that returns nothing."""

    def __str__(self) -> str:
        return "it returned normally"
