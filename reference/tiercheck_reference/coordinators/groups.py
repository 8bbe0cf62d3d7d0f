"""The group coordinator. It runs on the node that leads `__consumer_offsets`, loaded from that."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from tiercheck.wire.batches import NO_PRODUCER, ProducerStamp
from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.cluster.image import PartitionId, Topic
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.coordinators.consumer_group import (
    JOINING,
    ConsumerGroup,
    ConsumerMember,
    Heartbeat,
)
from tiercheck_reference.coordinators.group import Group, GroupRules, State
from tiercheck_reference.coordinators.group_log import GroupKey, GroupLog
from tiercheck_reference.coordinators.members import Claim, Joined, Profile, StoredGroup
from tiercheck_reference.coordinators.offsets import CommittedOffset, OffsetKey
from tiercheck_reference.errors import ApiError
from tiercheck_reference.seams import Randomness, new_id

_MEMBER_ID_PREFIX_CHARACTERS = 255  # so that the whole ID fits a string of the protocol


class GroupCoordinator:
    def __init__(self, partition: Partition, config: BrokerConfig, randomness: Randomness) -> None:
        self.log = GroupLog(partition)
        self._config = config
        self._randomness = randomness
        self._groups: dict[str, Group] = {}
        self._consumer_groups: dict[str, ConsumerGroup] = {}  # each is also an empty classic one
        for group_id in (*self.log.groups, *self.log.offsets.group_ids()):
            self._find_or_create(group_id)

    def close(self) -> None:
        for group in self._groups.values():
            group.close(ErrorCode.NOT_COORDINATOR)
        for members in self._consumer_groups.values():
            members.close()

    def groups(self) -> list[Group]:
        return list(self._groups.values())

    def find(self, group_id: str, if_absent: ErrorCode = ErrorCode.GROUP_ID_NOT_FOUND) -> Group:
        if group_id not in self._groups:
            raise ApiError(if_absent, f"Group {group_id} not found.")
        return self._groups[group_id]

    def group_of_member(self, group_id: str) -> Group:
        if not group_id:
            raise ApiError(ErrorCode.INVALID_GROUP_ID)
        return self.find(group_id, ErrorCode.UNKNOWN_MEMBER_ID)

    def consumer_group(self, group_id: str) -> ConsumerGroup | None:
        """None unless the group's last members have spoken the protocol of KIP-848."""
        return self._consumer_groups.get(group_id)

    def heartbeat(
        self, group_id: str, said: Heartbeat, topics: Mapping[str, Topic]
    ) -> ConsumerMember | None:
        """KIP-848. A group has members of only one protocol at a time."""
        if not group_id:
            raise ApiError(ErrorCode.INVALID_REQUEST, "the group ID is empty")
        if said.epoch == JOINING:
            if self._find_or_create(group_id).members:
                raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} is a classic one.")
            said = said._replace(member_id=said.member_id or str(new_id(self._randomness)))
            session_ms = self._config.integer("group.consumer.session.timeout.ms")
            new = ConsumerGroup(session_ms, self._config.integer("group.max.size"))
            self._consumer_groups.setdefault(group_id, new)
        if (group := self.consumer_group(group_id)) is None:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
        return group.heartbeat(said, topics)

    async def join(
        self, group_id: str, profile: Profile, protocol_type: str, *, version: int
    ) -> Joined:
        if not group_id:
            raise ApiError(ErrorCode.INVALID_GROUP_ID)
        shortest_ms = self._config.integer("group.min.session.timeout.ms")
        longest_ms = self._config.integer("group.max.session.timeout.ms")
        if not shortest_ms <= profile.session_timeout_ms <= longest_ms:
            raise ApiError(ErrorCode.INVALID_SESSION_TIMEOUT)
        if not protocol_type or not profile.protocols or self._consumers_of(group_id):
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        self._consumer_groups.pop(group_id, None)
        is_new = not profile.member_id
        group = self._find_or_create(group_id) if is_new else self.group_of_member(group_id)
        group.check_admits(profile, protocol_type)
        if not is_new:
            return await group.join(profile, protocol_type)
        prefix = (profile.instance_id or profile.client_id)[:_MEMBER_ID_PREFIX_CHARACTERS]
        profile = replace(profile, member_id=f"{prefix}-{new_id(self._randomness)}")
        if profile.instance_id is None and version >= 4:
            group.invite(profile)
            return Joined(ErrorCode.MEMBER_ID_REQUIRED, profile.member_id)
        return await group.join_as_new(profile, protocol_type, can_skip=version >= 9)

    def committed(self, group_id: str) -> Mapping[PartitionId, CommittedOffset]:
        return self.log.offsets.of_group(group_id)

    def commit(
        self,
        group_id: str,
        claim: Claim,
        offsets: Mapping[PartitionId, CommittedOffset],
        producer: ProducerStamp = NO_PRODUCER,
    ) -> None:
        group: Group | ConsumerGroup
        if self._consumers_of(group_id):
            group = self._consumer_groups[group_id]
        elif claim.generation < 0:
            group = self._find_or_create(group_id)
        else:
            group = self.find(group_id, ErrorCode.ILLEGAL_GENERATION)
        group.check_commit(claim, transactional=producer != NO_PRODUCER)
        self.log.append({OffsetKey(group_id, p): each for p, each in offsets.items()}, producer)

    def delete(self, group_id: str) -> None:
        group, offsets = self.find(group_id), self.log.offsets
        if group.state is not State.EMPTY or self._consumers_of(group_id):
            raise ApiError(ErrorCode.NON_EMPTY_GROUP)
        partitions = (*offsets.of_group(group_id), *offsets.undecided(group_id))
        keys: list[OffsetKey | GroupKey] = [OffsetKey(group_id, each) for each in partitions]
        self.log.append(dict.fromkeys([*keys, GroupKey(1, group_id)]))
        self._consumer_groups.pop(group_id, None)
        self._groups.pop(group_id).close(ErrorCode.UNKNOWN_MEMBER_ID)

    def delete_offsets(self, group_id: str, partitions: Sequence[PartitionId]) -> list[PartitionId]:
        """KIP-496. Returns those that stay because a member subscribes to their topic."""
        group = self.find(group_id)
        if group.members and not group.is_of_consumers:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP)
        readers: list[Group | ConsumerMember] = [group, *self._consumers_of(group_id)]
        in_use = [p for p in partitions if any(each.subscribes_to(p.topic) for each in readers)]
        self.log.append({OffsetKey(group_id, p): None for p in partitions if p not in in_use})
        return in_use

    def _consumers_of(self, group_id: str) -> list[ConsumerMember]:
        group = self.consumer_group(group_id)
        return list(group.members.values()) if group else []

    def _find_or_create(self, group_id: str) -> Group:
        def store(stored: StoredGroup) -> None:
            self.log.append({GroupKey(1, group_id): stored})

        if group_id not in self._groups:
            rules = GroupRules(
                self._config.integer("group.initial.rebalance.delay.ms"),
                self._config.integer("group.max.size"),
            )
            stored = self.log.groups.get(group_id, StoredGroup())
            self._groups[group_id] = Group(group_id, stored, rules, store)
        return self._groups[group_id]


class GroupCoordinatorSlot:
    """A node's place for the coordinator. Each leader epoch of the log gets a new one."""

    def __init__(
        self,
        find_led_log: Callable[[], Partition],
        config: Callable[[], BrokerConfig],
        randomness: Randomness,
    ) -> None:
        self._find_led_log = find_led_log
        self._config = config
        self._randomness = randomness
        self._loaded: GroupCoordinator | None = None

    def coordinator(self) -> GroupCoordinator:
        try:
            led = self._find_led_log()
        except ApiError as error:
            self.unload()
            raise ApiError(ErrorCode.NOT_COORDINATOR) from error
        loaded = self._loaded
        if loaded is None or loaded.log.partition is not led or not loaded.log.is_current:
            self.unload()
            loaded = self._loaded = GroupCoordinator(led, self._config(), self._randomness)
        loaded.log.catch_up()
        return loaded

    def unload(self) -> None:
        """Members that wait are sent to look for the coordinator again."""
        if self._loaded is not None:
            self._loaded.close()
        self._loaded = None
