"""Chooses the version of a request from those that a broker offers."""

from tiercheck.wire import messages
from tiercheck.wire.messages import Api

NOT_SERVED = -1

# Earlier versions have no record batches, or answer in another shape.
_LOWEST = {messages.PRODUCE: 3, messages.FETCH: 4, messages.LIST_OFFSETS: 1, messages.METADATA: 1}
# Later versions are for brokers alone.
_HIGHEST = {messages.ADD_PARTITIONS_TO_TXN: 3}
# Later versions name topics by ID, or belong to the newer transaction protocol (KIP-890). They are
# used only if the broker offers nothing else.
_PREFERRED = {
    messages.PRODUCE: 9,
    messages.FETCH: 12,
    messages.METADATA: 12,
    messages.DELETE_TOPICS: 5,
    messages.FIND_COORDINATOR: 2,
    messages.INIT_PRODUCER_ID: 4,
    messages.END_TXN: 3,
    messages.ALTER_PARTITION_REASSIGNMENTS: 0,
    messages.OFFSET_COMMIT: 8,
    messages.OFFSET_FETCH: 7,
}
_FIRST_WITH_TOPIC_IDS = {messages.PRODUCE: 13, messages.FETCH: 13}


def common_versions(api: Api, offered: range) -> range:
    """The versions that the broker offers and the probe can send."""
    highest = _HIGHEST.get(api, api.request.max_version)
    return range(max(offered.start, _LOWEST.get(api, 0)), min(offered.stop, highest + 1))


def usual_version(api: Api, offered: range) -> int:
    """The common version nearest to the one that the probe prefers, or `NOT_SERVED`."""
    if not (common := common_versions(api, offered)):
        return NOT_SERVED
    return max(common[0], min(common[-1], _PREFERRED.get(api, common[-1])))


def names_topics_by_id(api: Api, version: int) -> bool:
    """Whether this version of the request has topic IDs in place of names."""
    return version >= _FIRST_WITH_TOPIC_IDS.get(api, version + 1)
