"""DescribeLogDirs and AlterReplicaLogDirs."""

from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.messages import ALTER_REPLICA_LOG_DIRS, DESCRIBE_LOG_DIRS, Message
from tiercheck_reference.api.context import Context
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.errors import ApiError, outcome_of
from tiercheck_reference.server.node import Node

_Folder = DESCRIBE_LOG_DIRS.response.DescribeLogDirsResult
_Topic = _Folder.DescribeLogDirsTopic
_Moved = ALTER_REPLICA_LOG_DIRS.response.AlterReplicaLogDirTopicResult


async def describe_log_dirs(context: Context, request: Message) -> Message:
    held = {str(each.id): each for each in context.node.partitions}
    if request.topics is not None:
        asked = {f"{topic.topic}-{index}" for topic in request.topics for index in topic.partitions}
        held = {name: each for name, each in held.items() if name in asked}
    results = []
    for folder in context.node.log_folders():
        by_topic: dict[str, list[Message]] = {}
        for name in filter(held.__contains__, (*folder.logs, *folder.arriving)):
            entry = _entry(held[name], is_future=name in folder.arriving)
            by_topic.setdefault(held[name].id.topic, []).append(entry)
        topics = [_Topic(name=name, partitions=entries) for name, entries in by_topic.items()]
        error = ErrorCode.NONE if folder.is_online else ErrorCode.KAFKA_STORAGE_ERROR
        results.append(
            _Folder(error_code=error, log_dir=folder.path, topics=[] if error else topics)
        )
    return DESCRIBE_LOG_DIRS.response(version=context.version, results=results)


async def alter_replica_log_dirs(context: Context, request: Message) -> Message:
    """It answers once each move has begun."""

    def answer(topic: str, index: int, path: str) -> Message:
        with outcome_of() as outcome:
            begin_move(context.node, f"{topic}-{index}", path)
        return _Moved.AlterReplicaLogDirPartitionResult(
            partition_index=index, error_code=outcome.code
        )

    results = [
        _Moved(
            topic_name=topic.name,
            partitions=[answer(topic.name, index, folder.path) for index in topic.partitions],
        )
        for folder in request.dirs
        for topic in folder.topics
    ]
    return ALTER_REPLICA_LOG_DIRS.response(version=context.version, results=results)


def begin_move(node: Node, name: str, path: str) -> None:
    folders = node.log_folders()
    place = next((n for n, each in enumerate(folders) if each.path == path), None)
    if place is None:
        raise ApiError(ErrorCode.LOG_DIR_NOT_FOUND)
    if not folders[place].is_online:
        raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR)
    if all(str(each.id) != name for each in node.partitions):
        raise ApiError(ErrorCode.REPLICA_NOT_AVAILABLE)
    if any(name in each.arriving for each in folders if each is not folders[place]):
        raise ApiError(ErrorCode.REASSIGNMENT_IN_PROGRESS)
    node.move_log(name, place)


def _entry(partition: Partition, *, is_future: bool) -> Message:
    return _Topic.DescribeLogDirsPartition(
        partition_index=partition.id.partition,
        partition_size=sum(each.size_bytes for each in partition.log.segments),
        offset_lag=0,
        is_future_key=is_future,
    )
