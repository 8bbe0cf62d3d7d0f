"""The broker's process: it serves clients as ever, and takes a test's calls on standard input."""

import asyncio
import logging
import os
import shutil
import sys
import threading
from pathlib import Path

import msgspec

from tiercheck.errors import UsageError
from tiercheck_reference import main as broker
from tiercheck_reference.cluster.internal_topics import check_not_internal
from tiercheck_reference.errors import ApiError
from tiercheck_reference.server.cluster import Cluster
from tiercheck_reference.server.node import Node
from tiercheck_reference.testing import now
from tiercheck_reference.testing.calls import Act, Call, CreateTopic, DisturbStore, Offsets, Reply
from tiercheck_reference.testing.unsteady_store import UnsteadyStore

logger = logging.getLogger(__name__)

_ACTIONS = {"seal": now.seal, "evict": now.evict, "compact": now.compact}
_STORE = UnsteadyStore()


def main(properties: Path) -> int:
    def take_calls(cluster: Cluster) -> None:
        (node,) = cluster.nodes.values()
        arguments = (asyncio.get_running_loop(), cluster, node, properties.parent)
        threading.Thread(target=_take_calls, args=arguments, daemon=True).start()

    return broker.main([str(properties)], wrap_storage=_STORE.around, on_ready=take_calls)


def _take_calls(
    loop: asyncio.AbstractEventLoop, cluster: Cluster, node: Node, folder: Path
) -> None:
    try:
        _send(Reply(0, address=node.image.nodes[node.id][0].address))
        # Unbuffered, since a thread that holds a buffer's lock spoils the interpreter's exit.
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as calls:
            for line in calls:
                answer = _answer(cluster, node, msgspec.json.decode(line, type=Call))
                _send(asyncio.run_coroutine_threadsafe(answer, loop).result())
    finally:  # the test's process has died without stopping us

        def vanish() -> None:
            shutil.rmtree(folder, ignore_errors=True)
            os._exit(1)

        loop.call_soon_threadsafe(vanish)


def _send(reply: Reply) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


async def _answer(cluster: Cluster, node: Node, call: Call) -> Reply:
    if isinstance(call.work, DisturbStore):
        _STORE.disturb(call.work)
        return Reply(call.serial)
    try:
        async with asyncio.timeout(call.timeout_s):
            check_not_internal(call.work.topic)
            if isinstance(call.work, CreateTopic):
                await _create_topic(cluster, node, call.work)
                return Reply(call.serial)
            return Reply(call.serial, offsets=await _act(cluster, node, call.work))
    except TimeoutError:
        return Reply(call.serial, f"it did not happen within {call.timeout_s:g} s")
    except (UsageError, ApiError, OSError) as error:
        return Reply(call.serial, str(error))
    except Exception as error:
        logger.exception("Failed to answer a test's call")
        return Reply(call.serial, repr(error))


async def _create_topic(cluster: Cluster, node: Node, wanted: CreateTopic) -> None:
    controller = cluster.controller
    placement = controller.place_replicas(wanted.partitions)
    controller.create_topic(wanted.topic, placement, wanted.settings)
    await node.catch_up_with(controller.image)


async def _act(cluster: Cluster, node: Node, act: Act) -> list[Offsets]:
    await node.catch_up_with(cluster.controller.image)
    indexes = range(len(cluster.controller.topic(act.topic).partitions))
    if act.partition is not None and act.partition not in indexes:
        raise UsageError(f"its partitions are 0 to {indexes[-1]}, not {act.partition}")
    chosen = [node.leader(act.topic, index) for index in indexes if act.partition in (None, index)]
    if act.action == "evict" and _STORE.fails("uploads"):
        raise UsageError("uploads fail; call heal_store() first")
    if action := _ACTIONS.get(act.action):
        for partition in chosen:
            await action(node, partition)
    logs = (partition.log for partition in chosen)
    return [Offsets(log.start_offset, log.local_start_offset, log.end_offset) for log in logs]


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
