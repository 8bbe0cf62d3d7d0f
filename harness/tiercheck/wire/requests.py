"""What a request asks, in words for a verdict, and whether a reply answers it."""

from collections.abc import Callable
from typing import NamedTuple

from tiercheck.wire import messages
from tiercheck.wire.codes import Isolation, MalformedData
from tiercheck.wire.messages import Api, Message


class RequestName(NamedTuple):
    """A request as a verdict names it."""

    api: str
    version: int | None = None  # librdkafka does not tell
    argument: str = ""  # which kind of this request it is; the same in every run
    particulars: str = ""  # what differs from run to run

    def __str__(self) -> str:
        version = "" if self.version is None else f" v{self.version}"
        said = ", ".join(filter(None, (self.argument, self.particulars)))
        return f"{self.api}{version}" + (f" ({said})" if said else "")


def name_of_request(api: Api, version: int, frame: bytes) -> RequestName:
    """Names the request in this frame, with the argument that is most likely to matter."""
    if (telling := _TELLING_ARGUMENTS.get(api)) is None:
        return RequestName(api.name, version)
    return RequestName(api.name, version, *telling(messages.decode_request(api, version, frame)))


def require_an_answer(api: Api, reply: Message) -> None:
    """Raises `MalformedData` if the reply leaves out the one thing that was asked for."""
    part = reply
    for name in _PATHS_TO_THE_ANSWER.get(api, ()):
        if not (entries := getattr(part, name)):
            raise MalformedData(f"the {api.name} response has no {name}")
        part = entries[0]


def _of_list_offsets(request: Message) -> tuple[str, str]:
    timestamp = request.topics[0].partitions[0].timestamp
    return (f"timestamp {timestamp}", "") if timestamp < 0 else ("by time", f"{timestamp} ms")


def _of_fetch(request: Message) -> tuple[str, str]:
    offsets = [str(each.fetch_offset) for topic in request.topics for each in topic.partitions]
    return Isolation(request.isolation_level).name.lower(), f"offset {', '.join(offsets)}"


def _of_settings(entries: list[Message]) -> tuple[str, str]:
    return "", ", ".join(f"{each.name}={each.value}" for each in entries[0].configs)


_TELLING_ARGUMENTS: dict[Api, Callable[[Message], tuple[str, str]]] = {
    messages.LIST_OFFSETS: _of_list_offsets,
    messages.FETCH: _of_fetch,
    messages.PRODUCE: lambda it: ("transactional" if it.transactional_id else "", ""),
    messages.INIT_PRODUCER_ID: lambda it: ("transactional" if it.transactional_id else "", ""),
    messages.END_TXN: lambda it: ("commit" if it.committed else "abort", ""),
    messages.DELETE_RECORDS: lambda it: ("", f"offset {it.topics[0].partitions[0].offset}"),
    messages.CREATE_TOPICS: lambda it: _of_settings(it.topics),
    messages.ALTER_CONFIGS: lambda it: _of_settings(it.resources),
    messages.INCREMENTAL_ALTER_CONFIGS: lambda it: _of_settings(it.resources),
}
_PATHS_TO_THE_ANSWER = {
    messages.LIST_OFFSETS: ("topics", "partitions"),
    messages.DELETE_RECORDS: ("topics", "partitions"),
    messages.OFFSET_FOR_LEADER_EPOCH: ("topics", "partitions"),
    messages.PRODUCE: ("responses", "partition_responses"),
    messages.ADD_PARTITIONS_TO_TXN: ("results_by_topic_v3_and_below", "results_by_partition"),
    messages.CREATE_TOPICS: ("topics",),
    messages.DELETE_TOPICS: ("responses",),
    messages.DESCRIBE_CONFIGS: ("results",),
    messages.ALTER_CONFIGS: ("responses",),
    messages.INCREMENTAL_ALTER_CONFIGS: ("responses",),
}
