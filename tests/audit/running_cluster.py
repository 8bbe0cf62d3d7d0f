"""A running broker with its store, as an operator would describe it in a target file."""

import json
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from random import Random
from typing import NamedTuple

from tiercheck.auditing.running import AuditOptions, run_audit
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.checks.cluster import Cluster
from tiercheck.checks.context import Context
from tiercheck.faults.service import GateService
from tiercheck.rpc.server import ControlServer
from tiercheck.stores.kinds import BACKENDS, backend_of, open_store
from tiercheck.stores.layouts import LAYOUTS
from tiercheck.targets.base import Site, find_target
from tiercheck.targets.target_file.target import target_of_file


class RunningCluster(NamedTuple):
    cluster: Cluster
    store: object
    layout: object
    file: object
    variables: dict

    def audit(self, *logs, patience_s=3, **options):
        """Of these logs' topics, since the tests share the cluster."""
        options = AuditOptions(
            tuple(log.topic.name for log in logs), patience_s=patience_s, **options
        )
        return run_audit(target_of_file(self.file, load_catalogue()), options, lambda text: None)

    def keys(self, log):
        """Of each segment, in order, by suffix."""
        return [each.keys_by_suffix for each in self.layout.segments(log.topic.name, log.topic.id)]


def spans(audit):
    return [(each.kind, each.topic, each.first_offset, each.last_offset) for each in audit.findings]


@contextmanager
def running_cluster(folder, broker, store, settings=None):
    target = find_target(broker, store=store)
    for prepare in (
        target.prepare,
        partial(target.prepare_store, store),
        BACKENDS[store].provision,
    ):
        prepare(lambda status: None)
    with ExitStack() as cleanup:
        control = cleanup.enter_context(closing(ControlServer()))
        GateService(control)
        site = Site(broker, folder / "work", folder, control.endpoint, settings or {}, store)
        started = target.cluster(site)
        cleanup.callback(started.stop)
        started.start()
        context = Context(started.handle, control.endpoint, Random(1), exclusive=True)
        cleanup.callback(context.close)
        context.handle = handle = target.get_to_know(context)
        client = cleanup.enter_context(open_store(handle.store.place))
        table, variables = _store_table(handle.store.place)
        lines = [
            f"{k} = {json.dumps(v)}" for k, v in (table | {"layout": handle.store.layout}).items()
        ]
        (file := folder / "cluster.toml").write_text(
            f'format = 1\n[cluster]\nbootstrap = ["{handle.bootstrap}"]\n[store]\n'
            + "\n".join(lines)
        )
        layout = LAYOUTS[handle.store.layout](client)
        yield RunningCluster(Cluster(context), client, layout, file, variables)


def _store_table(place):
    kind = backend_of(place).name
    if kind == "dir":
        return {"kind": kind, "path": place}, {}
    if kind == "hdfs":
        return {
            "kind": kind,
            "endpoint": place.webhdfs_urls[0],
            "path": place.root,
            "user": place.user or "",
        }, {}
    table = {"kind": kind, "endpoint": place.endpoint_url, "prefix": place.key_prefix}
    table |= {
        "minio": lambda: {"kind": "s3", "bucket": place.name},
        "azure": lambda: {"account": place.account, "container": place.name},
        "gcs": lambda: {"bucket": place.name},
    }[kind]()
    names = {
        "minio": ("access_key", "secret_key"),
        "azure": ("account_key",),
        "gcs": ("access_token",),
    }
    variables = {f"AUDIT_{name.upper()}": getattr(place, name).revealed for name in names[kind]}
    return table | {name: f"${{env.AUDIT_{name.upper()}}}" for name in names[kind]}, variables
