"""Groups with `group.protocol=consumer` (KIP-848)."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer
from confluent_kafka.admin import AdminClient

from everyday.support import PATIENCE_S, write
from everyday.test_confluent_groups import until_shared


def member(broker, topic, subscription=None, **settings):
    settings |= {"bootstrap.servers": broker.bootstrap_servers, "group.id": topic}
    settings |= {"group.protocol": "consumer", "auto.offset.reset": "earliest"}
    client = Consumer(settings | {"enable.auto.commit": False, "fetch.wait.max.ms": 20})
    client.subscribe([subscription or topic])
    return closing(client)


@pytest.mark.parametrize("assignor", ["uniform", "range"])
def test_members_share_the_partitions(broker, topic, assignor):
    broker.create_topic(topic, partitions=4)
    settings = {"group.remote.assignor": assignor}
    with member(broker, topic, **settings) as first:
        until_shared([first], [4])
        with member(broker, topic, **settings) as second:
            until_shared([first, second], [2, 2])
            admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers})
            group = admin.describe_consumer_groups([topic])[topic].result(PATIENCE_S)
            assert (group.type.name, len(group.members)) == ("CONSUMER", 2)
        until_shared([first], [4])


def test_a_later_member_goes_on_at_the_committed_offset(broker, topic):
    broker.create_topic(topic)
    write(broker, topic, ("a", "1"), ("b", "2"))
    broker.evict(topic)
    for subscription, value in ((topic, b"1"), (f"^{topic}$", b"2")):
        with member(broker, topic, subscription) as client:
            message = client.poll(PATIENCE_S)
            assert message.value() == value
            client.commit(message, asynchronous=False)
