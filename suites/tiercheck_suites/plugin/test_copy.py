"""What a copy promises, and what tells one segment from another."""

import zlib
from pathlib import Path
from typing import Any

import pytest

from tiercheck.api import NotApplicable, NotRun, expect, expect_equal, requirement
from tiercheck.plugin_api import Plugin, SegmentState, parse_id

_MAX_CUSTOM_METADATA_BYTES = 128  # the broker's default limit
_NAMES: dict[str, list[dict[str, Any]]] = {
    "punctuation": [{"topic": name} for name in ("a.b", "a_b", "a-0", "-a", ".a", "..a", "a.log")],
    "case-twins": [{"topic": name} for name in ("orders", "Orders", "ORDERS")],
    "249-characters": [{"topic": "n" * 248 + last} for last in "ab"],
    "odd-ids": [
        {"topic_id": parse_id(mark + "A" * 20 + "Q"), "segment_id": parse_id(mark * 21 + "Q")}
        for mark in "-_"
    ],
    "large-offsets": [{"start_offset": offset} for offset in (2**32, 2**33 + 7, 2**62)],
}


@requirement("RSM-05")
def test_a_copy_outlives_its_inputs_and_its_broker(plugin: Plugin) -> None:
    reader, writer = plugin.cold(), plugin.open(plugin.own_jvm())
    segment = plugin.segment(3_000_000)
    files = writer.lay_out(segment)
    stored = writer.copy(segment, files)
    for path in files.values():
        path.unlink(missing_ok=True)
    writer.jvm.kill()
    reader.expect_whole(stored)
    plugin.leader.expect_whole(stored)
    plugin.wait.witness("two other JVMs read it, after its inputs and its JVM were gone")


@requirement("RSM-06")
def test_a_copy_leaves_its_inputs_alone(plugin: Plugin) -> None:
    segment = plugin.segment()
    files = plugin.leader.lay_out(segment)
    before = _contents(files["log"].parent)
    with plugin.arranging():
        stored = plugin.leader.copy(segment, files)
    expect_equal("changed-input", "its inputs", _contents(files["log"].parent), before)
    # A store that links to the live log could still change it later.
    plugin.leader.start_delete(stored).outcome()
    expect_equal("changed-input", "its inputs", _contents(files["log"].parent), before)
    plugin.wait.witness(f"the folder of {len(before)} files was compared after copy and delete")


@requirement("RSM-17")
def test_a_repeated_copy_overwrites(plugin: Plugin) -> None:
    first = plugin.stored(plugin.segment(30_000))
    plugin.leader.copy(first)
    identity = {key: getattr(first.metadata, key) for key in ("segment_id", "start_offset")}
    shorter = plugin.leader.copy(plugin.segment(20_000, **identity))
    plugin.cold().expect_whole(shorter)
    plugin.wait.witness("one ID was copied three times, the last with other and fewer bytes")


@requirement("RSM-18")
def test_copies_of_the_same_offsets_are_independent(plugin: Plugin) -> None:
    first, second = (plugin.leader.copy(plugin.segment(start_offset=7)) for _ in range(2))
    plugin.cold().expect_whole(first, second)
    with plugin.arranging():
        plugin.leader.delete(second)
    plugin.cold().expect_whole(first)
    plugin.wait.witness("one of two copies of offset 7 was deleted, and the other read")


@requirement("RSM-26")
def test_custom_metadata_is_an_optional_that_fits(plugin: Plugin) -> None:
    managers = [plugin.leader]
    lengthened = plugin.unconfigured(plugin.jvm())
    # To refuse a prefix that would not fit is as good as to fit it.
    if not lengthened.try_configure(plugin.settings(key_prefix="p" * 99 + "/")).thrown:
        managers.append(lengthened)
    sizes_bytes = []
    for manager in managers:
        with plugin.arranging():
            copied = manager.try_copy(plugin.segment(topic="t" * 200)).expect_success()
        expect(not copied.is_null, "null-optional", "copy to return an Optional", copied)
        sizes_bytes.append(len(copied.custom_metadata or b""))
    wanted = f"at most {_MAX_CUSTOM_METADATA_BYTES} bytes of custom metadata"
    expect(max(sizes_bytes) <= _MAX_CUSTOM_METADATA_BYTES, "large-metadata", wanted, sizes_bytes)
    plugin.wait.witness(f"a name of 200 characters gave {max(sizes_bytes)} bytes of it")


@requirement("RSM-27")
@pytest.mark.parametrize(
    "state", list(SegmentState)[:3], ids=["copy_started", "copy_finished", "delete_started"]
)
def test_the_stored_metadata_is_all_that_it_needs(plugin: Plugin, state: SegmentState) -> None:
    # The broker stamps each change of state with its own ID and time.
    segment = plugin.stored().having(broker_id=2, event_timestamp_ms=1_800_000_000_000)
    plugin.cold().expect_whole(segment)
    plugin.cold().delete(segment, state)
    plugin.open(plugin.jvm()).expect_absent(segment)
    plugin.wait.witness(f"another broker read it, and deleted it in the state {state}")


@requirement("RSM-28")
def test_a_location_in_custom_metadata_wins_over_the_settings(plugin: Plugin) -> None:
    old = plugin.open(plugin.jvm(), key_prefix="old-prefix/")
    with plugin.arranging():
        segment = old.copy(plugin.segment())
    if not (custom := segment.metadata.custom_metadata):
        raise NotApplicable("it returns no custom metadata")
    if not plugin.subject.settings.key_prefix_keys():
        raise NotRun(
            "no setting holds a key prefix such as ${s3.prefix}, so there is no location to change"
        )
    if b"old-prefix" not in custom:
        raise NotApplicable("its custom metadata does not hold the prefix")
    moved = plugin.open(plugin.jvm(2), key_prefix="new-prefix/")
    moved.expect_whole(segment)
    moved.delete(segment)
    plugin.open(plugin.jvm(), key_prefix="old-prefix/").expect_absent(segment)
    plugin.wait.witness("it was read and deleted after the prefix had changed")


@requirement("RSM-33")
@pytest.mark.parametrize("family", _NAMES)
def test_every_legal_name_works(plugin: Plugin, family: str) -> None:
    plugin.lift_store_limits()
    plugin.stored()  # an ordinary name does
    usual: dict[str, Any] = {"start_offset": 0}
    names = [{**usual, "topic_id": plugin.new_id(), **each} for each in _NAMES[family]]
    segments = [plugin.leader.copy(plugin.segment(2000, **name)) for name in names]
    reader = plugin.cold()
    for segment in segments:
        reader.expect_whole(segment)
        plugin.leader.delete(segment)
    plugin.wait.witness(f"{len(segments)} segments were copied, read and deleted")


@requirement("RSM-34")
@pytest.mark.parametrize("differs", ["topic_id", "partition"])
def test_namesakes_are_separate_logs(plugin: Plugin, differs: str) -> None:
    old = plugin.stored(plugin.segment(partition=1, start_offset=0))
    other = {"topic_id": plugin.new_id(), "partition": 10}[differs]
    new = plugin.leader.copy(plugin.segment(partition=1, start_offset=0).having(**{differs: other}))
    plugin.cold().expect_whole(old, new)
    with plugin.arranging():
        plugin.leader.delete(old)
    plugin.cold().expect_whole(new)
    plugin.wait.witness(f"of two logs that differ in {differs}, one was emptied and one read")


def _contents(folder: Path) -> dict[str, str]:
    return {path.name: f"{zlib.crc32(path.read_bytes()):08x}" for path in sorted(folder.iterdir())}
