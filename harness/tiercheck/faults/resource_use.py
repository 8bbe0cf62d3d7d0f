"""What the processes of a broker that the harness started take from their host."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import PurePath

import msgspec
import psutil

_HEAP_OPTION = re.compile(r"-(?:Xmx|XX:MaxHeapSize=)(\d+)([kmgt]?)", re.IGNORECASE)
_UNITS = ("", "k", "m", "g", "t")
_DEFAULT_HEAP_SHARE = 4  # a JVM takes a quarter of the host's memory unless it is told otherwise


class ResourceUse(msgspec.Struct, frozen=True):
    """One broker process, at one moment.

    `heap_limit_bytes` is 0 unless it is a JVM, whose resident size may grow by that much without
    any leak.
    """

    resident_bytes: int
    threads: int
    open_files: int
    heap_limit_bytes: int = 0


def resource_use_of_listeners(ports: Collection[int]) -> list[ResourceUse]:
    """Measures those of our descendants that listen on one of the ports.

    That finds a broker behind its start script, and leaves out one in a container.
    """
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # it has ended meanwhile, or is another user's
            sockets = process.net_connections("tcp")
            if any(s.status == psutil.CONN_LISTEN and s.laddr.port in ports for s in sockets):
                resident_bytes, heap_bytes = (
                    process.memory_info().rss,
                    heap_limit_bytes(process.cmdline()),
                )
                found.append(
                    ResourceUse(
                        resident_bytes, process.num_threads(), process.num_fds(), heap_bytes
                    )
                )
    return found


def heap_limit_bytes(command: Sequence[str]) -> int:
    """The largest heap that this command allows its JVM, or 0 if it starts none."""
    if not command or PurePath(command[0]).name != "java":
        return 0
    if given := [match for word in command if (match := _HEAP_OPTION.fullmatch(word))]:
        number, unit = given[-1].groups()
        return int(number) << 10 * _UNITS.index(unit.lower())
    return int(psutil.virtual_memory().total) // _DEFAULT_HEAP_SHARE
