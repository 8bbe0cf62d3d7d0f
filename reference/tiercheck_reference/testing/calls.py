"""What a test and its broker say to each other: JSON lines on the broker's standard streams."""

from typing import Literal, NamedTuple

import msgspec

StoreWork = Literal["uploads", "reads", "deletes"]


class Offsets(NamedTuple):
    """Of one partition. Reads from `log_start` up to `local_start` come from the store."""

    log_start: int
    local_start: int
    log_end: int


class CreateTopic(msgspec.Struct, tag=True):
    topic: str
    partitions: int
    settings: dict[str, str]


class Act(msgspec.Struct, tag=True):
    action: Literal["seal", "evict", "compact", "offsets"]
    topic: str
    partition: int | None  # None for all


class DisturbStore(msgspec.Struct, tag=True):
    work: tuple[StoreWork, ...]
    delay_s: float = 0
    fails: bool = False


class Call(msgspec.Struct):
    serial: int  # from 1. The broker announces itself with the reply 0
    work: CreateTopic | Act | DisturbStore
    timeout_s: float


class Reply(msgspec.Struct):
    serial: int
    error: str | None = None
    address: str = ""
    offsets: list[Offsets] = []
