"""What a request to a store means to the gate, in any cloud's protocol."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tiercheck.faults.rules import Operation, Phase, S3Action, StoreCall
from tiercheck.wire.ids import ID_PATTERN

_LOG_SUFFIX = ".log"
_SEGMENT_KEY = re.compile(
    rf".+-(?P<topic_id>{ID_PATTERN})/(?P<partition>\d+)/"
    rf"(?P<start>\d{{20}})-(?P<segment_id>{ID_PATTERN})\.[^/]+"
)
_UNKNOWN_OFFSET = -1


class RequestKind(StrEnum):
    """What a request to the store does, as far as a fault tells requests apart."""

    READ = "read"
    WRITE = "write"  # also each step of an upload in parts
    DELETE = "delete"
    ABORT = "abort of a multipart upload"
    BUCKET = "request about the bucket"


class UploadStep(Enum):
    """What a request does to an upload in parts."""

    NONE = auto()
    OPENS = auto()  # or leaves it open
    ENDS = auto()  # by completing it or by giving it up


class Meaning(NamedTuple):
    """What a request asks of the store."""

    kind: RequestKind
    keys: tuple[str, ...]  # several only in a batch delete
    upload: UploadStep = UploadStep.NONE
    is_batch_delete: bool = False


class Reply(NamedTuple):
    """One that the proxy makes up."""

    status: int
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class StoreRequest:
    """A request as the proxy sees it, before or after the store has answered."""

    method: str
    meaning: Meaning
    phase: Phase
    body: bytes = field(default=b"", repr=False)  # of a write, if the proxy shows bodies

    @property
    def kind(self) -> RequestKind:
        """What it does, as far as a fault tells requests apart."""
        return self.meaning.kind

    @property
    def keys(self) -> tuple[str, ...]:
        """The objects that it is about."""
        return self.meaning.keys


class StoreProtocol(ABC):
    """The HTTP API of one cloud's store, as far as the proxy must know it."""

    # Whether the parts of an upload that was given up are stored, and billed, until someone acts.
    bills_open_uploads = True
    largest_object_bytes: int | None = None  # a limit of our emulator, and not of its cloud

    @abstractmethod
    def meaning(
        self, method: str, target: str, headers: Mapping[str, str], head: Callable[[], bytes]
    ) -> Meaning:
        """Read a request. `head` gives the start of its body, and all of a batch delete's."""

    @abstractmethod
    def refusal(self, action: S3Action) -> Reply:
        """Return what the service answers when it fails in this way."""

    def serve_itself(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: Iterable[bytes],
        store: HTTPConnection,
    ) -> Reply | None:
        """Answer a request that the emulator gets wrong. For any other, leave the body unread."""
        return None

    def partial_delete(self, deleted: Sequence[str], failed: Sequence[str]) -> Reply:
        """Return the reply to a batch delete of which a part has failed."""
        return self.refusal(S3Action.FAIL_ONE_KEY)

    def is_from_owner(self, headers: Mapping[str, str]) -> bool:
        """Whether the proxy may delete a part of a batch on behalf of this request's sender."""
        return False


def by_segment(ask: Callable[[StoreCall], S3Action]) -> Callable[[StoreRequest], S3Action]:
    """Puts requests to the gate. A batch may span segments; the first with a fault decides."""

    def decide(request: StoreRequest) -> S3Action:
        calls = dict.fromkeys(filter(None, (_store_call(request, key) for key in request.keys)))
        actions = (ask(call) for call in calls)
        return next((action for action in actions if action is not S3Action.PASS), S3Action.PASS)

    return decide


def kind_of(method: str, key: str) -> RequestKind:
    """The kind of a plain request for an object, or with no key for its bucket."""
    if not key:
        return RequestKind.BUCKET
    if method == "DELETE":
        return RequestKind.DELETE
    return RequestKind.READ if method in ("GET", "HEAD") else RequestKind.WRITE


def query_of(target: str) -> dict[str, str]:
    """The parameters of a request."""
    return dict(parse_qsl(urlsplit(target).query, keep_blank_values=True))


def batched_deletes(body: bytes) -> list[str]:
    """The targets of the DELETE requests within a multipart batch, as Azure and GCS take one."""
    return re.findall(r"(?m)^DELETE (\S+)", body.decode(errors="replace"))


def is_log_object(key: str) -> bool:
    """Whether the key is that of a segment's records, in the three-object layout."""
    return key.endswith(_LOG_SUFFIX)


def _store_call(request: StoreRequest, key: str) -> StoreCall | None:
    """None unless the key is a segment's, in the three-object layout."""
    if (named := _SEGMENT_KEY.fullmatch(key)) is None:
        return None
    if request.kind is RequestKind.READ:
        operation = Operation.READ_SEGMENT if is_log_object(key) else Operation.READ_INDEX
    else:
        operation = Operation.DELETE if request.kind is RequestKind.DELETE else Operation.COPY
    return StoreCall(
        operation,
        request.phase,
        named["topic_id"],
        int(named["partition"]),
        named["segment_id"],
        int(named["start"]),
        _UNKNOWN_OFFSET,
    )
