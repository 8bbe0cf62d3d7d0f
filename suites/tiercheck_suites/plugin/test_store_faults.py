"""The plugin behind its store's proxy and Toxiproxy."""

import pytest

from tiercheck.api import (
    Control,
    NotApplicable,
    Phase,
    S3Action,
    Toxic,
    expect,
    expect_equal,
    needs,
    requirement,
)
from tiercheck.plugin_api import (
    RETRIABLE,
    STORAGE_EXCEPTION,
    Copied,
    IndexType,
    LocalSegment,
    Outcome,
    Plugin,
    RequestKind,
    SegmentState,
    StoreRead,
    expect_bytes_or_failure,
)

pytestmark = needs(Control.S3_FAULTS)

_MIB = 1024 * 1024
_REPLIES = [S3Action.FORBIDDEN, S3Action.UNAVAILABLE, S3Action.THROTTLED]
_FAILURES = [*_REPLIES, S3Action.RESET, S3Action.CUT_BODY]
_READS = (StoreRead(index=IndexType.TRANSACTION), StoreRead())
# How many requests of one call are disturbed in turn, at most.
_MAX_REQUESTS = 8
_MULTIPART_BYTES = 40 * _MIB


def _name(value: S3Action | Toxic) -> str:
    return value.name.lower()


@requirement("RSM-15")
@pytest.mark.parametrize("action", _FAILURES, ids=_name)
def test_a_failed_read_is_neither_absence_nor_the_end(plugin: Plugin, action: S3Action) -> None:
    for read in _READS:
        for spared in _requests_of_a_read(plugin, read):
            segment, reader = plugin.stored(), plugin.cold()
            fault = plugin.faults.inject(action, RequestKind.READ, after=spared)
            fetch = reader.try_fetch(segment, read)
            fault.heal()
            expect_bytes_or_failure(fetch, read.digest_in(segment), of=segment)
            plugin.wait.witness(f"{read} met {action} at request {spared + 1}", fault.hits > 0)
            reader.expect_recovery(segment, read, plugin.wait)


@requirement("RSM-15")
@needs(Control.STORE_LINK)
@pytest.mark.parametrize("toxic", [Toxic.RESET, Toxic.SLICING], ids=_name)
def test_a_bad_link_shortens_no_read(plugin: Plugin, toxic: Toxic) -> None:
    segment, reader = plugin.stored(plugin.segment(4000)), plugin.cold()
    plugin.link.set(toxic)
    for read in _READS:
        if toxic.severs:
            fetch = reader.try_fetch(segment, read)
            expect_bytes_or_failure(fetch, read.digest_in(segment), of=segment)
            plugin.wait.witness(f"{read} met {toxic}", fetch.thrown is not None)
        else:
            reader.expect_read(segment, read)
            plugin.wait.witness(
                f"{read} got its reply in slices", plugin.faults.proxy.relayed_bytes > 0
            )


@requirement("RSM-16")
def test_an_interrupted_fetch_is_whole_or_throws(plugin: Plugin) -> None:
    for read in _READS:
        for spared in _requests_of_a_read(plugin, read):
            segment, reader = plugin.stored(), plugin.cold()
            hold = plugin.faults.hold(RequestKind.READ, after=spared)
            fetch = reader.start_fetch(segment, read)
            plugin.faults.wait_until_hit(hold, fetch)
            plugin.wait.witness(
                f"{read} was interrupted at request {spared + 1}", fetch.interrupt()
            )
            hold.heal()
            expect_bytes_or_failure(fetch.outcome(), read.digest_in(segment), of=segment)
            reader.expect_recovery(segment, read, plugin.wait)


@requirement("RSM-21")
@pytest.mark.parametrize("mishap", ["failed", "unconfirmed", "interrupted", "killed"])
def test_a_partial_copy_can_be_deleted_and_made_again(plugin: Plugin, mishap: str) -> None:
    writes = _requests_of_a_copy(plugin)
    before = plugin.keys()
    for spared in writes:
        segment = plugin.segment(start_offset=7)
        writer = plugin.open(plugin.own_jvm()) if mishap == "killed" else plugin.leader
        if mishap in ("failed", "unconfirmed"):
            phase = Phase.BEFORE if mishap == "failed" else Phase.AFTER
            fault = plugin.faults.inject(
                S3Action.FORBIDDEN, RequestKind.WRITE, after=spared, phase=phase
            )
            _expect_whole_if_finished(plugin, segment, writer.try_copy(segment))
        else:
            # After the store has acted, or the write would land once the delete was over.
            fault = plugin.faults.hold(RequestKind.WRITE, after=spared, phase=Phase.AFTER)
            copy = writer.start_copy(segment)
            plugin.faults.wait_until_hit(fault, copy)
            if mishap == "killed":
                writer.jvm.kill()
            else:
                copy.interrupt()
                fault.heal()
                _expect_whole_if_finished(plugin, segment, copy.outcome())
        fault.heal()
        plugin.faults.wait_until_quiet()
        plugin.wait.witness(f"a copy was {mishap} at write {spared + 1}", fault.hits > 0)
        plugin.cold().delete(segment, SegmentState.COPY_SEGMENT_STARTED)
        expect_equal("orphan-object", "what is left of it", sorted(plugin.keys() - before), [])
    plugin.cold().expect_whole(plugin.leader.copy(plugin.segment(start_offset=7)))


@requirement("RSM-22")
def test_a_failed_copy_leaves_no_multipart_upload_open(plugin: Plugin) -> None:
    if not plugin.faults.proxy.protocol.bills_open_uploads:
        raise NotApplicable("this store drops an unfinished upload by itself, and bills none")
    segment = plugin.segment(_MULTIPART_BYTES)
    for spared in (1, 2):
        fault = plugin.faults.inject(S3Action.FORBIDDEN, RequestKind.WRITE, after=spared)
        fault.may_stay_idle()  # a plugin without multipart uploads may make fewer writes
        failed = segment.having(segment_id=plugin.new_id())
        plugin.leader.try_copy(failed)
        fault.heal()
        plugin.leader.start_delete(failed, SegmentState.COPY_SEGMENT_STARTED).outcome()
        plugin.wait.for_promise(
            "open-upload",
            "no multipart upload is open",
            plugin.faults.open_uploads,
            lambda keys: not keys,
            within_s=plugin.wait.deadlines.prompt_s,
        )
        if plugin.faults.uploads_begun:
            plugin.wait.witness(f"a multipart copy failed at write {spared + 1}", fault.hits > 0)
            plugin.note("a killed broker leaves its upload open: on S3, add a lifecycle rule")
        else:
            plugin.wait.witness(f"it began none for a segment of {_MULTIPART_BYTES} bytes")


@requirement("RSM-23")
@pytest.mark.parametrize("action", _FAILURES, ids=_name)
def test_a_failed_write_is_a_storage_exception(plugin: Plugin, action: S3Action) -> None:
    for spared in _requests_of_a_copy(plugin):
        fault = plugin.faults.inject(action, RequestKind.WRITE, after=spared)
        copy = plugin.leader.try_copy(plugin.segment())
        fault.heal()
        plugin.wait.witness(f"write {spared + 1} of a copy met {action}", fault.hits > 0)
        copy.expect_exception(STORAGE_EXCEPTION)


@requirement("RSM-23")
@pytest.mark.parametrize(
    ("action", "phase"),
    [
        pytest.param(S3Action.FORBIDDEN, Phase.BEFORE, id="refused"),
        pytest.param(S3Action.CUT_BODY, Phase.BEFORE, id="cut"),
        pytest.param(S3Action.RESET, Phase.AFTER, id="unconfirmed"),
    ],
)
def test_a_failed_write_of_a_large_copy_is_a_storage_exception(
    plugin: Plugin, action: S3Action, phase: Phase
) -> None:
    """Such a copy may take another path: in parts, blocks or chunks, and on other threads."""
    segment = plugin.segment(_MULTIPART_BYTES)
    with plugin.faults.counting(RequestKind.WRITE) as count:
        plugin.stored(segment)
    plugin.wait.witness(f"a copy of {_MULTIPART_BYTES} bytes makes {count.hits} writes")
    # Those that begin and end a multipart upload lie near either end.
    ends = [n for n in range(count.hits) if n < 2 or n >= count.hits - 4]
    for spared in ends if action is S3Action.FORBIDDEN else sorted({*ends[1:2], count.hits // 2}):
        again = segment.having(segment_id=plugin.new_id())
        # That write alone: if the later ones failed too, they would hide a swallowed error.
        fault = plugin.faults.inject(action, RequestKind.WRITE, after=spared, phase=phase, times=1)
        copy = plugin.leader.try_copy(again, plugin.leader.lay_out(again, shares_log=True))
        plugin.wait.witness(f"write {spared + 1} met {action}", fault.hits > 0)
        if copy.thrown is not None:
            copy.expect_exception(STORAGE_EXCEPTION)
        _expect_whole_if_finished(plugin, again, copy)


@requirement("RSM-23")
@pytest.mark.parametrize("action", [*_REPLIES, S3Action.RESET, S3Action.FAIL_ONE_KEY], ids=_name)
def test_a_failed_delete_is_a_storage_exception(plugin: Plugin, action: S3Action) -> None:
    counted = plugin.stored()
    with plugin.faults.counting(RequestKind.DELETE) as count, plugin.arranging():
        plugin.leader.delete(counted)
    plugin.wait.witness("a delete reaches the store", count.hits > 0)
    for spared in range(min(count.hits, _MAX_REQUESTS)):
        segment = plugin.stored()
        fault = plugin.faults.inject(action, RequestKind.DELETE, after=spared)
        delete = plugin.leader.start_delete(segment).outcome()
        fault.heal()
        plugin.wait.witness(f"request {spared + 1} of a delete met {action}", fault.hits > 0)
        delete.expect_exception(STORAGE_EXCEPTION)


@requirement("RSM-24")
@pytest.mark.parametrize("action", _REPLIES, ids=_name)
def test_only_a_passing_fault_is_retriable(plugin: Plugin, action: S3Action) -> None:
    segment = plugin.stored()
    faults = [
        plugin.faults.inject(action, kind) for kind in (RequestKind.WRITE, RequestKind.DELETE)
    ]
    copy, delete = plugin.leader.try_copy(plugin.segment()), plugin.leader.start_delete(segment)
    calls: tuple[Outcome[object], ...] = (copy, delete.outcome())
    for call, fault in zip(calls, faults, strict=True):
        plugin.wait.witness(f"{call.call} met {action}", fault.hits > 0)
        if action is not S3Action.FORBIDDEN:
            call.expect_exception(RETRIABLE)
        elif call.threw(RETRIABLE):
            raise call.unexpected("wrong-exception", "not to call a refusal retriable")


@requirement("RSM-25")
@needs(Control.STORE_LINK)
def test_calls_end_when_the_store_is_silent(plugin: Plugin) -> None:
    manager = plugin.open(plugin.own_jvm())  # one that hangs is killed
    read, doomed = plugin.stored(), plugin.stored()
    plugin.link.set(Toxic.BLACK_HOLE)
    calls = (
        manager.start_copy(plugin.segment()),
        manager.start_fetch(read),
        manager.start_delete(doomed),
    )
    for call in calls:
        plugin.wait.witness(
            f"{call.call} met the black hole, and ended", bool(call.outcome().thrown)
        )
    plugin.link.set(None)
    # A pool may hold a dead connection or two, and the broker tries again.
    plugin.wait.for_promise(
        "no-recovery",
        "it copies again once the store answers",
        lambda: manager.try_copy(plugin.segment()).thrown,
        lambda thrown: thrown is None,
    )
    manager.expect_whole(read)


@requirement("RSM-31")
def test_an_early_close_skips_the_remainder(plugin: Plugin) -> None:
    segment, reader = plugin.stored(plugin.segment(128 * _MIB)), plugin.cold()
    whole_bytes = sum(stored.size_bytes for stored in plugin.store.list())
    before_bytes = plugin.faults.proxy.relayed_bytes
    with plugin.arranging():
        reader.start_fetch(segment, max_bytes=10).outcome().expect_success()
    plugin.faults.wait_until_quiet()
    sent_bytes = plugin.faults.proxy.relayed_bytes - before_bytes
    plugin.wait.witness(f"the store sent {sent_bytes} of {whole_bytes} bytes", sent_bytes > 0)
    wanted = f"a read of 10 bytes to fetch under half of the {whole_bytes} that are stored"
    expect(sent_bytes < whole_bytes / 2, "drained-on-close", wanted, f"{sent_bytes} bytes")


def _expect_whole_if_finished(plugin: Plugin, segment: LocalSegment, copy: Outcome[Copied]) -> None:
    if copy.thrown is None:
        plugin.cold().expect_whole(plugin.leader.finished(segment, copy))


def _requests_of_a_read(plugin: Plugin, read: StoreRead) -> range:
    segment, reader = plugin.stored(), plugin.cold()
    with plugin.faults.counting(RequestKind.READ) as count, plugin.arranging():
        reader.expect_read(segment, read)
    plugin.wait.witness(f"a cold {read} reaches the store", count.hits > 0)
    return range(min(count.hits, _MAX_REQUESTS))


def _requests_of_a_copy(plugin: Plugin) -> range:
    plugin.stored()  # the first may also set the store up
    with plugin.faults.counting(RequestKind.WRITE) as count:
        plugin.stored()
    plugin.wait.witness("a copy reaches the store", count.hits > 0)
    return range(min(count.hits, _MAX_REQUESTS))
