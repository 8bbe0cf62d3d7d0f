"""The `tiercheck-broker` command: a cluster, wired to the real clock, disk, store and network."""

import argparse
import asyncio
import logging
import random
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from tiercheck import __version__
from tiercheck.errors import UsageError
from tiercheck.wire.codes import MalformedData
from tiercheck_reference.adapters.clock import SystemClock
from tiercheck_reference.adapters.disk import locked_disk
from tiercheck_reference.adapters.memory import keep_large_buffers
from tiercheck_reference.adapters.remote_storage import open_remote_storage, remote_storage_folders
from tiercheck_reference.config.startup import Endpoint, Startup, load_startup
from tiercheck_reference.host import Host
from tiercheck_reference.seams import Disk
from tiercheck_reference.server.cluster import Cluster
from tiercheck_reference.server.node import Environment
from tiercheck_reference.tiering.storage import RemoteStorageManager

logger = logging.getLogger(__name__)

StorageWrapper = Callable[[RemoteStorageManager], RemoteStorageManager]

_COMMAND = "tiercheck-broker"
_EXIT_CANNOT_START = 2
_MAX_NODES = 9


def main(
    argv: Sequence[str] | None = None,
    *,
    wrap_storage: StorageWrapper | None = None,
    on_ready: Callable[[Cluster], None] | None = None,
    ports: Sequence[int] = (),
    on_start: Callable[[Host], None] | None = None,
) -> int:
    """Serves until SIGTERM or SIGINT. Every remote access goes through `wrap_storage`'s result.

    `ports` are as for `Host`. `on_start` is called on the event loop, before any client is served.
    """
    arguments = _parser().parse_args(argv)
    keep_large_buffers()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        startup = load_startup(arguments.file, arguments.override)
        host = Host(startup, arguments.nodes, ports)
        asyncio.run(_serve(startup, host, wrap_storage, on_start, on_ready))
    except UsageError as error:
        print(f"{_COMMAND}: {error}", file=sys.stderr)
        return _EXIT_CANNOT_START
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=_COMMAND,
        description="Runs tiercheck's reference broker: Kafka-compatible, and it tiers "
        "and compacts. Without a file it listens on 127.0.0.1:9092, has tiering on, and keeps "
        "its data in ./tiercheck-broker.",
    )
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="server.properties", help="settings, as for Kafka"
    )
    parser.add_argument(
        "--override",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting that wins over the file; may be repeated",
    )
    parser.add_argument(
        "--nodes",
        type=int,
        choices=range(1, _MAX_NODES + 1),
        default=1,
        metavar="N",
        help=f"run 1 to {_MAX_NODES} nodes in this process, with consecutive IDs and ports",
    )
    parser.add_argument("--version", action="version", version=f"{_COMMAND} {__version__}")
    return parser


async def _serve(
    startup: Startup,
    host: Host,
    wrap_storage: StorageWrapper | None,
    on_start: Callable[[Host], None] | None,
    on_ready: Callable[[Cluster], None] | None,
) -> None:
    stopping = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
    async with AsyncExitStack() as stack:
        stack.callback(host.close_disks)
        stack.push_async_callback(host.close_listeners)
        host.bind()
        try:
            disk: Disk = stack.enter_context(locked_disk(startup.data_folder))
            for folder in startup.further_log_folders:
                stack.enter_context(locked_disk(folder, "log folder"))
            disk = host.spread(disk)
            storage = open_remote_storage(startup.store) if startup.store else None
            if storage is not None and wrap_storage is not None:
                storage = wrap_storage(storage)
            environment = Environment(SystemClock(), random.SystemRandom(), disk, storage)
            cluster = Cluster(startup.node_id, startup.static, environment, len(host.listeners))
            cluster.check_data_folder()
            if startup.store is not None:
                stack.enter_context(remote_storage_folders(startup.store))
            stack.push_async_callback(cluster.stop)
            await host.start(cluster, environment)
        except (MalformedData, OSError) as error:
            raise UsageError(
                f"cannot use the data folder {startup.data_folder}: {error}"
            ) from error
        if startup.metrics_listeners:
            _serve_metrics(stack, cluster, startup.metrics_listeners)
        if on_start is not None:
            on_start(host)
        await host.serve()
        if startup.zookeeper_keys:
            logger.info(
                "This broker needs no ZooKeeper, and ignores %s", ", ".join(startup.zookeeper_keys)
            )
        if startup.keys_without_effect:
            logger.info("Settings without effect: %s", ", ".join(startup.keys_without_effect))
        for node_id, listeners in host.listeners.items():
            addresses = ", ".join(listener.address for listener in listeners)
            logger.info("Node %d is ready on %s", node_id, addresses)
        if on_ready is not None:
            on_ready(cluster)
        await stopping.wait()
        await host.close_listeners()  # before the logs close, so that no request finds them gone
    logger.info("Stopped")


def _serve_metrics(stack: AsyncExitStack, cluster: Cluster, endpoints: Sequence[Endpoint]) -> None:
    from tiercheck_reference.adapters.metrics import serving_metrics  # slow to import

    if len(endpoints) != len(cluster.node_ids):
        raise UsageError(
            f"metrics.listeners needs one address for each of {len(cluster.node_ids)} nodes, "
            f"and has {len(endpoints)}"
        )
    for node_id, endpoint in zip(cluster.node_ids, endpoints, strict=True):
        port = stack.enter_context(serving_metrics(cluster, node_id, endpoint))
        address = endpoint._replace(port=port).address
        logger.info("Node %d serves its metrics at http://%s/metrics", node_id, address)
