"""DIR: moves between log folders that go wrong, and a failed folder that takes more with it."""

from pathlib import Path
from typing import Any

from msgspec import structs

from tiercheck_reference.adapters import log_folders
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.log import files
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.server.node import Node


@mutant(log_folders, "_copy", breaks="DIR-01")
def move_leaves_the_abort_indexes_behind(sound: Replacement, file: Path, *rest: Any) -> None:
    """A moved log has no abort indexes, so the broker cannot open it after a restart."""
    if file.suffix != files.ABORT_INDEX:
        sound(file, *rest)


@mutant(Node, "move_log", breaks="DIR-02")
def moved_log_gets_no_background_work(
    sound: Replacement, self: Node, name: str, place: int
) -> None:
    """A log that has changed its folder is neither evicted nor cleaned (after KAFKA-16711)."""
    sound(self, name, place)
    for log in (each.log for each in self.partitions if str(each.id) == name):
        vars(log)["delete_segments_below"] = lambda offset: None
        always = property(lambda _: True, lambda *_: None)  # a pass under way would reset a flag
        log.__class__ = type("MovedLog", (type(log),), {"has_unfinished_swap": always})


@mutant(Partition, "delete_records_before", breaks="DIR-03")
def failed_folder_passes_for_a_deleted_topic(
    sound: Replacement, self: Partition, offset: int
) -> Any:
    """When a log's folder fails, its remote segments are given up."""
    try:
        return sound(self, offset)
    except OSError:
        log = self.log
        log._checkpoint = structs.replace(log._checkpoint, log_start_offset=log.local_start_offset)
        raise
