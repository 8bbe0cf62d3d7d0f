"""The two log folders of a check's own broker: moving replicas between them, and breaking one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tiercheck.checks.context import Context
from tiercheck.checks.log import Log
from tiercheck.kafka.cluster_handle import Control
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Inconclusive, NotRun
from tiercheck.stores.fingerprints import files_under
from tiercheck.wire import messages
from tiercheck.wire.codes import OffsetQuery, error_name

_FULL_DEVICE = Path("/dev/full")
_DRAFT_SUFFIX = ".tmp"


class LogFolders:
    """`cluster.log_folders`, for an `@own_cluster` check that needs `Control.LOG_FOLDERS`.

    The folders are numbered 0 and 1. The broker's own metadata is in folder 0.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def folder_of(self, log: Log) -> int | None:
        """Where DescribeLogDirs shows the replica, or None while it is on its way or offline."""
        return self._folder_of(log.name)

    def begin_move(self, log: Log, folder: int) -> None:
        """Sends AlterReplicaLogDirs. A refusal makes the check inconclusive."""
        self._begin_move(log.name, folder)

    def move(self, log: Log, folder: int) -> None:
        """Moves the replica, and waits until it is there."""
        self.begin_move(log, folder)
        condition = f"the replica is in folder {folder}"
        self._context.wait.until(condition, lambda: self.folder_of(log), lambda at: at == folder)

    def leave_only(self, log: Log) -> None:
        """Puts this replica into folder 1, and all that the broker has besides into folder 0."""
        self.move(log, 1)
        moved = {log.name}

        def move_the_others() -> list[TopicPartition]:
            others = [name for name in list(self._described().values())[1] if name != log.name]
            for name in others:
                self._begin_move(name, 0)
                moved.add(name)
            return others

        self._context.wait.poll("folder 1 has no other", move_the_others, lambda left: not left)
        # Kafka shows a move as done before its last step, during which it answers no lookup.
        for name in moved:
            self._context.probe.list_offset(name, OffsetQuery.LOG_END)

    @contextmanager
    def lost(self) -> Iterator[None]:
        """During the block folder 1 is gone, as when its disk is unmounted."""
        folder = self._second_folder()
        aside = folder.rename(folder.with_name(f"{folder.name}-lost"))
        folder.touch()  # so that the broker cannot make it anew
        try:
            yield
        finally:
            folder.unlink()
            aside.rename(folder)

    @contextmanager
    def full(self) -> Iterator[None]:
        """During the block, a file in folder 1 that is replaced through a draft gets ENOSPC.

        That is how a broker writes its checkpoints, at which it first notices a full disk.
        """
        if not _FULL_DEVICE.exists():
            raise NotRun(f"this system has no {_FULL_DEVICE}")
        files = list(files_under(self._second_folder()))
        drafts = [each.with_name(each.name + _DRAFT_SUFFIX) for each in files]
        try:
            for draft in drafts:
                (link := draft.with_name("tiercheck-link")).symlink_to(_FULL_DEVICE)
                link.replace(draft)
            yield
        finally:
            for draft in (each for each in drafts if each.is_symlink()):
                draft.unlink()

    def _second_folder(self) -> Path:
        folder = Path(list(self._described())[1]).resolve()
        ours = (Path(each).resolve() for each in self._context.handle.data_folders.values())
        if not any(folder.is_relative_to(each) for each in ours):
            raise NotRun("the broker's second log folder is none that tiercheck gave it")
        return folder

    def _folder_of(self, name: TopicPartition) -> int | None:
        holders = [n for n, held in enumerate(self._described().values()) if name in held]
        return holders[0] if len(holders) == 1 else None

    def _begin_move(self, name: TopicPartition, folder: int) -> None:
        api = messages.ALTER_REPLICA_LOG_DIRS
        shape = api.request.AlterReplicaLogDir
        topic = shape.AlterReplicaLogDirTopic(name=name.topic, partitions=[name.partition])
        wanted = shape(path=list(self._described())[folder], topics=[topic])
        reply = self._context.session.request(api, dirs=[wanted])
        if error := reply.results[0].partitions[0].error_code:
            raise Inconclusive(f"the broker refused to move a replica: {error_name(error)}")

    def _described(self) -> dict[str, list[TopicPartition]]:
        self._context.require(Control.LOG_FOLDERS)
        reply = self._context.session.request(messages.DESCRIBE_LOG_DIRS, topics=None)
        if len(reply.results) != 2:
            raise NotRun(f"the broker shows {len(reply.results)} log folders, and was given two")
        return {
            folder.log_dir: [
                TopicPartition(topic.name, each.partition_index)
                for topic in folder.topics
                for each in topic.partitions
            ]
            for folder in sorted(reply.results, key=lambda folder: str(folder.log_dir))
        }
