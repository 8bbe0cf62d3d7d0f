"""Real servers for tests. One that cannot be provisioned fails them."""

from contextlib import contextmanager

from tiercheck.stores.kinds import BACKENDS


def running_minio(folder):
    return _running("minio", folder, folder / "minio.log")


def running_store(kind, folder):
    return _running(kind, folder / kind, folder / f"{kind}.log")


def running_hdfs(folder):
    return _running("hdfs", folder / "an hdfs", folder / "hdfs.log")


@contextmanager
def _running(kind, folder, log):
    BACKENDS[kind].provision(print)
    server = BACKENDS[kind].server(folder, log)
    try:
        server.start()
        yield server
        assert server.failure() is None
    finally:
        server.stop()
