"""The command `tiercheck`, but each Kafka that it starts has a controller mutation quota.

python tests/throttled_kafka.py run --target kafka
"""

import sys

from kafka.protocol.admin import AlterClientQuotasRequest, AlterClientQuotasResponse

from tiercheck.cli.main import main
from tiercheck.targets.kafka.target import KafkaTarget
from tiercheck.wire.messages import Api

MUTATIONS_PER_SECOND = 2


def set_quota(session):
    """All clients are the same anonymous user, so they share it."""
    entry = AlterClientQuotasRequest.EntryData
    quota = entry(
        entity=[entry.EntityData(entity_type="user", entity_name=None)],
        ops=[
            entry.OpData(key="controller_mutation_rate", value=MUTATIONS_PER_SECOND, remove=False)
        ],
    )
    api = Api(AlterClientQuotasRequest, AlterClientQuotasResponse)
    (answer,) = session.request(api, entries=[quota], validate_only=False).entries
    assert not answer.error_code, answer.error_message
    print(f"A cluster has controller_mutation_rate={MUTATIONS_PER_SECOND}", file=sys.stderr)


if __name__ == "__main__":
    unthrottled = KafkaTarget.get_to_know

    def get_to_know(target, context):
        set_quota(context.session)
        return unthrottled(target, context)

    KafkaTarget.get_to_know = get_to_know
    sys.exit(main())
