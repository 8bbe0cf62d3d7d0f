"""A refusal by ACLs says nothing about the broker's promises. It becomes `not-run`."""

from collections.abc import Iterator

from confluent_kafka import KafkaError, KafkaException

from tiercheck.outcomes import NotRun
from tiercheck.wire import messages
from tiercheck.wire.messages import Api, Message

_DELETE = 6  # Kafka's AclOperation
_RESOURCES = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "the run's topics",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "the run's groups",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "the cluster",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "the run's transactional IDs",
}
_OPERATIONS = {
    messages.CREATE_TOPICS: "Create",
    messages.DELETE_TOPICS: "Delete",
    messages.DELETE_RECORDS: "Delete",
    messages.DELETE_GROUPS: "Delete",
    messages.DESCRIBE_CONFIGS: "DescribeConfigs",
    messages.ALTER_CONFIGS: "AlterConfigs",
    messages.INCREMENTAL_ALTER_CONFIGS: "AlterConfigs",
    messages.FETCH: "Read",
    messages.DESCRIBE_PRODUCERS: "Read",
    messages.PRODUCE: "Write",
    messages.INIT_PRODUCER_ID: "Write",
    messages.ADD_PARTITIONS_TO_TXN: "Write",
    messages.END_TXN: "Write",
}


class Forbidden(NotRun):
    """The ACLs refuse a request. The message names the permission that is lacking."""

    def __init__(self, operation: str, error_code: int) -> None:
        super().__init__(f"an ACL must allow {operation} on {_RESOURCES[error_code]}")


def raise_if_forbidden(api: Api, reply: Message) -> None:
    """Raises `Forbidden` if any part of the reply is a refusal by the ACLs."""
    for code in _error_codes(messages.as_dict(reply)):
        if code in _RESOURCES:
            # Describe on a transactional ID finds its coordinator, but is of no use without Write.
            is_writer = code == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            raise Forbidden(_OPERATIONS.get(api, "Write" if is_writer else "Describe"), code)


def raise_unless_deletable(allowed_operations: set[int] | None) -> None:
    """Raises `Forbidden` if the broker says that the ACLs allow no deletion of the topic."""
    if allowed_operations is not None and _DELETE not in allowed_operations:
        raise Forbidden("Delete", KafkaError.TOPIC_AUTHORIZATION_FAILED)


def raise_if_client_is_forbidden(error: KafkaError, operation: str) -> None:
    """Raises `Forbidden` if this error of librdkafka is a refusal by the ACLs."""
    if error.code() in _RESOURCES:
        raise Forbidden(operation, error.code())


def refusal_in(exception: KafkaException) -> Forbidden | None:
    """The refusal by the ACLs that an exception of confluent-kafka stands for, if it is one."""
    error = exception.args[0] if exception.args else None
    if not isinstance(error, KafkaError) or error.code() not in _RESOURCES:
        return None
    is_group = error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
    return Forbidden("Read" if is_group else "Write", error.code())


def _error_codes(part: object) -> Iterator[int]:
    if isinstance(part, list):
        for item in part:
            yield from _error_codes(item)
    elif isinstance(part, dict):
        for name, value in part.items():
            # A new topic's settings are withheld in this field, though the topic was created.
            if name.endswith("error_code") and name != "topic_config_error_code":
                yield value
            else:
                yield from _error_codes(value)
