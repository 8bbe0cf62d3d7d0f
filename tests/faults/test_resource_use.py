"""A broker's process is found by its port, and a JVM's heap limit is read from its command."""

import subprocess
import sys

import psutil
import pytest

from tiercheck.faults.resource_use import heap_limit_bytes, resource_use_of_listeners

_LISTENER = """
import socket, sys
server = socket.create_server(("127.0.0.1", 0))
files = [open(sys.executable, "rb") for _ in range(20)]
print(server.getsockname()[1], flush=True)
sys.stdin.read()
"""


def test_only_the_child_that_listens_on_the_port_is_measured():
    command = [sys.executable, "-c", _LISTENER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        (use,) = resource_use_of_listeners({int(child.stdout.readline())})
        assert resource_use_of_listeners({0}) == []
    assert (use.threads, use.heap_limit_bytes) == (1, 0)
    assert use.open_files > 20
    assert use.resident_bytes > 1024 * 1024


@pytest.mark.parametrize(
    ("command", "expected_bytes"),
    [
        (["/opt/jdk/bin/java", "-Xms512m", "-Xmx1g"], 2**30),
        (["java", "-Xmx1G", "-Xmx256M"], 2**28),
        (["java", "-XX:MaxHeapSize=4096"], 4096),
        (["java", "Main"], psutil.virtual_memory().total // 4),
        (["redpanda", "-Xmx1g"], 0),
        ([], 0),
    ],
)
def test_the_heap_limit_is_the_last_that_a_jvm_is_given(command, expected_bytes):
    assert heap_limit_bytes(command) == expected_bytes
