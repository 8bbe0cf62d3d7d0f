"""How the coordinator deals partitions to the members of a KIP-848 group."""

from collections.abc import Callable, Mapping, Sequence

from tiercheck_reference.cluster.image import PartitionId, Topic

Subscriptions = Mapping[str, Sequence[Topic]]  # by member ID
Assignment = dict[str, set[PartitionId]]


def uniform(subscriptions: Subscriptions, before: Assignment) -> Assignment:
    """As evenly as the subscriptions allow, and with few partitions moved."""
    dealt: Assignment = {member: set() for member in subscriptions}
    owners = {each: member for member, owned in before.items() for each in owned}
    readers = {
        each: members for topic, members in _readers(subscriptions) for each in _partitions(topic)
    }

    def load(member: str) -> int:
        return len(dealt[member])

    for partition, members in sorted(readers.items(), key=lambda item: item[0] not in owners):
        if owners.get(partition) not in members:
            owners[partition] = min(members, key=load)
        dealt[owners[partition]].add(partition)
    has_moved = True
    while has_moved:
        has_moved = False
        for partition, members in readers.items():
            if load(owner := owners[partition]) > load(idlest := min(members, key=load)) + 1:
                dealt[owner].remove(partition)
                dealt[idlest].add(partition)
                owners[partition], has_moved = idlest, True
    return dealt


def by_range(subscriptions: Subscriptions, before: Assignment) -> Assignment:
    """Each member gets a run of each topic, so equal topics are dealt alike."""
    dealt: Assignment = {member: set() for member in subscriptions}
    for topic, members in _readers(subscriptions):
        for partition in _partitions(topic):
            rank = partition.partition * len(members) // len(topic.partitions)
            dealt[members[rank]].add(partition)
    return dealt


ASSIGNORS: dict[str, Callable[[Subscriptions, Assignment], Assignment]] = {
    "uniform": uniform,
    "range": by_range,
}


def _readers(subscriptions: Subscriptions) -> list[tuple[Topic, list[str]]]:
    found: dict[str, tuple[Topic, list[str]]] = {}
    for member, topics in sorted(subscriptions.items()):
        for topic in topics:
            found.setdefault(topic.name, (topic, []))[1].append(member)
    return list(found.values())


def _partitions(topic: Topic) -> list[PartitionId]:
    return [PartitionId(topic.name, topic.id, index) for index in range(len(topic.partitions))]
