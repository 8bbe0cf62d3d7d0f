"""CMP-14 to CMP-16: how a long pass of the cleaner treats clients, the disk and its throttle."""

import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from tiercheck.api import (
    Capability,
    Cluster,
    Control,
    Unsupported,
    Waits,
    disruptive,
    exclusive,
    expect,
    expect_records,
    judges,
    needs,
    requirement,
)
from tiercheck_suites.dirty_log import DirtyLog

pytestmark = needs(Capability.COMPACTION, Control.BROKER_SETTINGS)

_SAMPLES_NEEDED = 10


def _used_bytes(folder: Path) -> int:
    """By blocks, since index files are sparse; by inode, since files are renamed as we look."""
    blocks = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                blocks[entry.inode()] = entry.stat().st_blocks
    return 512 * sum(blocks.values())


@requirement("CMP-14")
@exclusive
@judges("blocked-by-cleaner", "stalled-read", "unreadable-offset", "lost-write")
def test_clients_are_served_during_a_long_pass(cluster: Cluster, wait: Waits) -> None:
    dirty = DirtyLog(cluster)
    dirty.throttle_to_one_read_in(dirty.load.throttled_read_s)
    finished_at_s = [wait.clock.monotonic_s()]
    within_the_pass = []

    def write_and_read() -> None:
        had_begun = dirty.has_begun()
        written = dirty.log.write(*dirty.log.entries(1))
        expect_records("a read during the pass", dirty.log.read(written[0].offset), written)
        finished_at_s.append(wait.clock.monotonic_s())
        within_the_pass.append(had_begun and not dirty.has_ended())

    pass_s = dirty.clean(write_and_read)
    finished_at_s.append(wait.clock.monotonic_s())
    if pass_s < dirty.load.throttled_read_s:  # CMP-16 judges the throttle, where it is owed
        raise Unsupported(f"the throttle does not make a pass long: it took {pass_s:.1f} s")
    stall_s = max(later - earlier for earlier, later in pairwise(finished_at_s))
    expected = f"writes and reads all through a pass of {pass_s:.1f} s"
    expect(stall_s < pass_s / 2, "blocked-by-cleaner", expected, f"none for {stall_s:.1f} s")
    # Otherwise all that time may have gone by before a short pass began.
    if not any(within_the_pass):
        raise Unsupported("no pass of this cleaner could be seen under way")
    wait.witness(f"{sum(within_the_pass)} writes and reads fell within a pass of {pass_s:.1f} s")


@requirement("CMP-15")
@needs(Control.DATA_FOLDER)
@disruptive
def test_a_pass_needs_little_extra_disk(cluster: Cluster, wait: Waits) -> None:
    dirty = DirtyLog(cluster)
    dirty.throttle_to_one_read_in(dirty.load.throttled_read_s)
    dirty.delete_replaced_files_at_once()
    folder = dirty.log.data_folder()
    before_bytes = _used_bytes(folder)
    segments = before_bytes // dirty.load.segment_bytes
    wait.witness(f"the folder holds about {segments} segments", segments >= 12)
    samples: list[int] = []
    dirty.clean(lambda: samples.append(_used_bytes(folder)))
    wait.witness(f"it was measured {len(samples)} times", len(samples) >= _SAMPLES_NEEDED)
    extra = (max(samples) - before_bytes) / dirty.load.segment_bytes
    # Replaced files are removed in the background, so a few may be waiting at once.
    expected = f"about one extra segment of disk for a partition of {segments}"
    expect(extra <= segments / 3, "cleaner-disk-use", expected, f"{extra:.1f} extra segments")
    wait.witness(f"the peak was {extra:.1f} segments above the start")


@requirement("CMP-16")
@exclusive
def test_the_throttle_limits_the_cleaner(cluster: Cluster, wait: Waits) -> None:
    control_s = DirtyLog(cluster).clean()
    dirty = DirtyLog(cluster)
    # Any pass reads the log at least once. Most move three times that, which is the margin.
    # The floor lies well above the control, or a busy host would pass for a throttle.
    # So would a cleaner that sleeps for longer before the second pass than before the first.
    floor_s = max(dirty.load.throttled_read_s, 3 * control_s, 2 * wait.deadlines.round_s)
    dirty.throttle_to_one_read_in(floor_s)
    pass_s = dirty.clean_for(floor_s)
    expected = (
        f"a throttled pass of at least {floor_s:.1f} s, against {control_s:.1f} s unthrottled"
    )
    expect(pass_s >= floor_s, "cleaner-not-throttled", expected, f"{pass_s:.1f} s")
    wait.witness(
        f"a pass took at least {pass_s:.1f} s throttled, and {control_s:.1f} s unthrottled"
    )
