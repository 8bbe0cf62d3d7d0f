"""Many threads, many streams and large segments."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

from tiercheck.api import Control, NotRun, full_profile, requirement
from tiercheck.plugin_api import (
    LARGE_SEGMENT_HEAP_MIB,
    NOT_FOUND,
    IndexType,
    LocalSegment,
    Plugin,
    StorageManager,
    StoreRead,
    expect_bytes,
    expect_bytes_or_failure,
)

_MIB = 1024 * 1024
_THREADS = 10  # the size of each of the broker's pools
_ROUNDS = 4
# The size of a segment, and how often it is read. A plugin that reads by chunks drains the short
# one at once, which hides a leak. The streams are kept, so all of them together must fit the heap.
_SHORT_READS = {"short": (128 * 1024, 1000), "long": (5 * _MIB + 12_345, 80)}
_UNCLOSED_READS = 200
# What a pool of connections or threads may rightly grow by.
_SLACK = 60


@requirement("RSM-29")
def test_one_instance_serves_many_threads(plugin: Plugin) -> None:
    def new_segments() -> list[LocalSegment]:
        # Half share a partition, and half have one each.
        return [plugin.segment(100_000 + n, partition=n % 2 * n) for n in range(_THREADS)]

    manager = plugin.cold()
    read = [plugin.stored(segment) for segment in new_segments()]
    doomed = [plugin.stored(segment) for segment in new_segments()]
    for _ in range(_ROUNDS):
        new = new_segments()
        files = [manager.lay_out(segment) for segment in new]
        reads = [
            (segment, part, manager.start_fetch(segment, part))
            for segment in read
            for part in (
                StoreRead(plugin.random.randrange(50_000)),
                StoreRead(index=IndexType.TIMESTAMP),
            )
        ]
        copies = [manager.start_copy(*each) for each in zip(new, files, strict=True)]
        races = [(each, manager.start_fetch(each), manager.start_delete(each)) for each in doomed]
        for segment, part, fetch in reads:
            expect_bytes(fetch.outcome(), part.digest_in(segment), of=segment)
        for segment, fetch, delete in races:
            delete.outcome().expect_success()
            if not (raced := fetch.outcome()).threw(NOT_FOUND):
                expect_bytes_or_failure(raced, segment.digest(), of=segment)
        copied = [manager.finished(s, copy.outcome()) for s, copy in zip(new, copies, strict=True)]
        read, doomed = copied, read
    plugin.leader.expect_whole(*read)
    plugin.wait.witness(f"{_ROUNDS} times, {5 * _THREADS} copies, reads and deletes ran at once")


@requirement("RSM-30")
@pytest.mark.parametrize("length", _SHORT_READS)
def test_closing_a_half_read_stream_frees_it(plugin: Plugin, length: str) -> None:
    size_bytes, times = _SHORT_READS[length]
    segment, reader = plugin.stored(plugin.segment(size_bytes)), plugin.cold()

    def read_a_little() -> None:
        fetch = reader.start_fetch(segment, max_bytes=10, is_kept=True).outcome()
        expect_bytes(fetch, segment.digest(0, 9), of=segment)

    _expect_no_leak(plugin, reader, read_a_little, times)


@requirement("RSM-31")
def test_a_drained_stream_frees_itself(plugin: Plugin) -> None:
    segment, reader = plugin.stored(), plugin.cold()
    snapshot = StoreRead(index=IndexType.PRODUCER_SNAPSHOT)  # the broker never closes this one

    def drain() -> None:
        fetch = reader.start_fetch(segment, snapshot, closes=0, is_kept=True).outcome()
        expect_bytes(fetch, snapshot.digest_in(segment), of=segment)

    _expect_no_leak(plugin, reader, drain, _UNCLOSED_READS)


@requirement("RSM-31")
def test_a_stream_can_be_closed_twice(plugin: Plugin) -> None:
    segment, reader = plugin.stored(), plugin.cold()
    for read in StoreRead.every_part(segment):
        for max_bytes in (0, 3, segment.size_bytes + 1):
            reader.start_fetch(
                segment, read, max_bytes=max_bytes, closes=2
            ).outcome().expect_success()
    plugin.wait.witness("unread, half-read and drained streams were each closed twice")


@requirement("RSM-32")
def test_a_segment_of_the_default_size_fits_a_small_heap(plugin: Plugin) -> None:
    size_bytes = 1024 * _MIB
    if limit_bytes := _limit_of_the_store(plugin):
        size_bytes = limit_bytes  # which is still more than the heap
        plugin.note(f"the segment had {size_bytes // _MIB} MiB, the most that this emulator takes")
    _copy_and_read_large(plugin, size_bytes)


@requirement("RSM-37")
@full_profile
def test_the_largest_segment_fits_a_small_heap(plugin: Plugin) -> None:
    if limit_bytes := _limit_of_the_store(plugin):
        raise NotRun(f"this emulator takes no object of over {limit_bytes // _MIB} MiB")
    _copy_and_read_large(plugin, 2**31 - 1)


def _limit_of_the_store(plugin: Plugin) -> int | None:
    has_proxy = plugin.has(Control.S3_FAULTS)
    return plugin.faults.proxy.protocol.largest_object_bytes if has_proxy else None


def _copy_and_read_large(plugin: Plugin, size_bytes: int) -> None:
    plugin.stored()  # a small one works
    manager = plugin.open(plugin.own_jvm(heap_mib=LARGE_SEGMENT_HEAP_MIB, options=()))
    large = plugin.segment(size_bytes)
    large = manager.copy(large, manager.lay_out(large, shares_log=True))
    reader, last = plugin.cold(), size_bytes - 1
    # Around where the parts of an upload usually end.
    edges = [mib * _MIB for mib in (5, 8, 25, 64, 100, 512) if mib * _MIB < last] + [last - 1000]
    for edge in edges:
        reader.expect_part(large, edge - 999, 2000)
    for read in (StoreRead(last), StoreRead(last - 3 * _MIB)):
        reader.expect_read(large, read)
    manager.expect_whole(large)
    plugin.wait.witness(
        f"{size_bytes} bytes went both ways in a heap of {LARGE_SEGMENT_HEAP_MIB} MiB"
    )


def _expect_no_leak(
    plugin: Plugin, reader: StorageManager, read: Callable[[], None], times: int
) -> None:
    with plugin.arranging():
        read()
    before = reader.jvm.resources()
    with ThreadPoolExecutor(4) as pool:
        for done in [pool.submit(read) for _ in range(times)]:
            done.result()

    def growth() -> dict[str, int]:
        now = reader.jvm.resources()
        return {
            "files and sockets": now.descriptors - before.descriptors,
            "threads": len(now.threads) - len(before.threads),
        }

    plugin.wait.for_promise(
        "leak",
        f"{times} reads leave at most {_SLACK} more files, sockets or threads",
        growth,
        lambda grown: max(grown.values()) <= _SLACK,
        within_s=2 * plugin.wait.deadlines.prompt_s,
    )
