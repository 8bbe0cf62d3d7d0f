"""Raw requests about the offsets of a consumer group that has no members. None is retried."""

from tiercheck.kafka.admin import Answer
from tiercheck.kafka.probe import OffsetAnswer
from tiercheck.kafka.session import Session, TopicPartition
from tiercheck.wire import messages

_GROUP_COORDINATOR = 0
_NO_GENERATION = _NO_OFFSET = -1
# Later versions name topics by ID, or several groups at once.
_COMMIT_VERSIONS, _FETCH_VERSIONS = range(2, 10), range(2, 8)


class GroupProbe:
    """Sends single requests to a group's coordinator, and gives the answer as it is."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def is_served(self) -> bool:
        """Whether the broker takes OffsetCommit and OffsetFetch in versions that this sends."""
        version_of = self._session.version_of
        can_commit = version_of(messages.OFFSET_COMMIT) in _COMMIT_VERSIONS
        return can_commit and version_of(messages.OFFSET_FETCH) in _FETCH_VERSIONS

    def can_delete(self) -> bool:
        """Whether the broker takes DeleteGroups."""
        return self._session.version_of(messages.DELETE_GROUPS) >= 0

    def commit(self, group: str, partition: TopicPartition, offset: int) -> Answer:
        """Sends OffsetCommit."""
        error, node = self._session.coordinator(group, _GROUP_COORDINATOR)
        if error:
            return Answer(error)
        topic = messages.OFFSET_COMMIT.request.OffsetCommitRequestTopic
        asked = topic.OffsetCommitRequestPartition(
            partition_index=partition.partition, committed_offset=offset
        )
        reply = self._session.request(
            messages.OFFSET_COMMIT,
            node,
            group_id=group,
            generation_id_or_member_epoch=_NO_GENERATION,
            topics=[topic(name=partition.topic, partitions=[asked])],
        )
        return Answer(reply.topics[0].partitions[0].error_code)

    def committed(self, group: str, partition: TopicPartition) -> OffsetAnswer:
        """Sends OffsetFetch. The offset is -1 if the group has none."""
        error, node = self._session.coordinator(group, _GROUP_COORDINATOR)
        if error:
            return OffsetAnswer(error, _NO_OFFSET)
        asked = messages.OFFSET_FETCH.request.OffsetFetchRequestTopic(
            name=partition.topic, partition_indexes=[partition.partition]
        )
        reply = self._session.request(messages.OFFSET_FETCH, node, group_id=group, topics=[asked])
        answers = [answer for topic in reply.topics for answer in topic.partitions]
        if reply.error_code or not answers:
            return OffsetAnswer(reply.error_code, _NO_OFFSET)
        return OffsetAnswer(answers[0].error_code, answers[0].committed_offset)

    def delete(self, group: str) -> Answer:
        """Sends DeleteGroups."""
        error, node = self._session.coordinator(group, _GROUP_COORDINATOR)
        if error:
            return Answer(error)
        reply = self._session.request(messages.DELETE_GROUPS, node, groups_names=[group])
        return Answer(reply.results[0].error_code)
