"""The group coordinator, request by request."""

import asyncio
import json
import struct
from random import Random

import pytest

from reference.support import running, until
from reference.three_nodes import World
from tiercheck.wire import messages
from tiercheck.wire.codes import ErrorCode as Code
from tiercheck_reference.api.dispatch import ROUTES
from tiercheck_reference.cluster.internal_topics import CONSUMER_OFFSETS, Journal

LONG_MS = 600_000
SUBSCRIPTION = struct.pack(">hih", 0, 1, 1) + b"t"


class Member:
    """Of the group `g`. It sends each API's version nearest to `version`."""

    def __init__(self, client, instance=None, version=99, **join_fields):
        self.client, self.instance, self.version = client, instance, version
        self.id, self.generation = "", -1
        self.protocols = {"range": SUBSCRIPTION}
        self.join_fields = {
            "session_timeout_ms": LONG_MS,
            "rebalance_timeout_ms": LONG_MS,
            "protocol_type": "consumer",
        } | join_fields

    def send(self, api, **fields):
        route = ROUTES[api.key]
        version = max(route.min_version, min(self.version, route.max_version))
        return self.client.send(api, version, **fields)

    @property
    def identity(self):
        return {"group_id": "g", "member_id": self.id, "group_instance_id": self.instance}

    async def join(self):
        shape = messages.JOIN_GROUP.request.JoinGroupRequestProtocol
        protocols = [shape(name=name, metadata=data) for name, data in self.protocols.items()]
        reply = await self.send(
            messages.JOIN_GROUP, **self.identity, protocols=protocols, **self.join_fields
        )
        self.id, self.generation = reply.member_id, reply.generation_id
        return await self.join() if reply.error_code == Code.MEMBER_ID_REQUIRED else reply

    async def sync(self, shares=()):
        shape = messages.SYNC_GROUP.request.SyncGroupRequestAssignment
        given = [shape(member_id=each.id, assignment=data) for each, data in dict(shares).items()]
        reply = await self.send(
            messages.SYNC_GROUP, **self.identity, generation_id=self.generation, assignments=given
        )
        return reply.error_code, bytes(reply.assignment)

    async def heartbeat(self):
        reply = await self.send(messages.HEARTBEAT, **self.identity, generation_id=self.generation)
        return reply.error_code

    async def leave(self):
        shape = messages.LEAVE_GROUP.request.MemberIdentity
        members = [shape(member_id=self.id, group_instance_id=self.instance)]
        reply = await self.send(
            messages.LEAVE_GROUP, group_id="g", member_id=self.id, members=members
        )
        return reply.error_code or (reply.members[0].error_code if reply.members else 0)

    async def commit(self, offset, metadata="", index=0):
        shape = messages.OFFSET_COMMIT.request.OffsetCommitRequestTopic
        partition = shape.OffsetCommitRequestPartition(
            partition_index=index, committed_offset=offset, committed_metadata=metadata
        )
        reply = await self.send(
            messages.OFFSET_COMMIT,
            **self.identity,
            generation_id_or_member_epoch=self.generation,
            topics=[shape(name="t", partitions=[partition])],
        )
        return reply.topics[0].partitions[0].error_code

    async def commit_in_transaction(self, producer, offset, *, announce=True):
        fields = {
            "transactional_id": "x",
            "producer_id": producer[0],
            "producer_epoch": producer[1],
        }
        if announce:
            added = await self.send(messages.ADD_OFFSETS_TO_TXN, group_id="g", **fields)
            assert added.error_code == 0
        shape = messages.TXN_OFFSET_COMMIT.request.TxnOffsetCommitRequestTopic
        partition = shape.TxnOffsetCommitRequestPartition(committed_offset=offset)
        reply = await self.send(
            messages.TXN_OFFSET_COMMIT,
            **self.identity,
            **fields,
            generation_id=self.generation,
            topics=[shape(name="t", partitions=[partition])],
        )
        return reply.topics[0].partitions[0].error_code

    async def committed(self, *, stable=False):
        """The offset, or the error."""
        shape = messages.OFFSET_FETCH.request.OffsetFetchRequestTopic
        topics = [shape(name="t", partition_indexes=[0])]
        if self.version < 8:
            reply = await self.send(
                messages.OFFSET_FETCH, group_id="g", topics=topics, require_stable=stable
            )
        else:
            shape = messages.OFFSET_FETCH.request.OffsetFetchRequestGroup
            topics = [shape.OffsetFetchRequestTopics(name="t", partition_indexes=[0])]
            groups = [shape(group_id="g", topics=topics)]
            whole = await self.send(messages.OFFSET_FETCH, groups=groups, require_stable=stable)
            (reply,) = whole.groups
        answer = reply.topics[0].partitions[0]
        return Code(answer.error_code).name if answer.error_code else answer.committed_offset

    async def describe(self):
        return (await self.send(messages.DESCRIBE_GROUPS, groups=["g"])).groups[0]

    async def until_state(self, state):
        async with asyncio.timeout(30):
            while (await self.describe()).group_state != state:
                await asyncio.sleep(0.002)

    async def listed(self, **filters):
        return [each.group_id for each in (await self.send(messages.LIST_GROUPS, **filters)).groups]

    async def delete_group(self):
        return (await self.send(messages.DELETE_GROUPS, groups_names=["g"])).results[0].error_code

    async def delete_offset(self):
        shape = messages.OFFSET_DELETE.request.OffsetDeleteRequestTopic
        topics = [shape(name="t", partitions=[shape.OffsetDeleteRequestPartition()])]
        reply = await self.send(messages.OFFSET_DELETE, group_id="g", topics=topics)
        return reply.error_code or reply.topics[0].partitions[0].error_code


async def start_joining(member):
    joining = asyncio.create_task(member.join())
    await member.until_state("PreparingRebalance")
    return joining


async def form(leader, follower):
    """A stable group in generation 2."""
    await leader.join()
    await leader.sync()
    joining = await start_joining(follower)
    assert await leader.heartbeat() == Code.REBALANCE_IN_PROGRESS
    led, followed = await leader.join(), await joining
    assert [each.member_id for each in led.members] == [leader.id, follower.id]
    assert (followed.leader, followed.members, followed.generation_id) == (leader.id, [], 2)
    shares = await asyncio.gather(follower.sync(), leader.sync({leader: b"L", follower: b"F"}))
    assert shares == [(0, b"F"), (0, b"L")]
    return leader, follower


@pytest.mark.parametrize("version", range(10))
async def test_a_groups_life_in_every_version(tmp_path, version):
    async with running(tmp_path) as client:
        await client.create()
        leader, follower = await form(*(Member(client, version=version) for _ in range(2)))
        group = await leader.describe()
        assert (group.group_state, group.protocol_data) == ("Stable", "range")
        shown = [(each.client_id, bytes(each.member_assignment)) for each in group.members]
        assert shown == [("test", b"L"), ("test", b"F")]
        assert await follower.commit(5) == 0
        assert await leader.delete_group() == Code.NON_EMPTY_GROUP
        assert await leader.delete_offset() == Code.GROUP_SUBSCRIBED_TO_TOPIC
        assert await leader.leave() == 0
        assert await follower.heartbeat() == Code.REBALANCE_IN_PROGRESS
        assert (await follower.join()).leader == follower.id
        assert await follower.leave() == 0
        assert (await leader.listed(), await leader.committed()) == (["g"], 5)
        assert await leader.delete_group() == 0
        assert (await leader.listed(), await leader.committed()) == ([], -1)
        gone = await leader.describe()
        assert gone.group_state == "Dead"
        assert gone.error_code == (Code.GROUP_ID_NOT_FOUND if version >= 6 else 0)


async def test_only_a_member_of_this_generation_commits(tmp_path):
    async with running(tmp_path) as client:
        await client.create()
        leader, follower = await form(Member(client), Member(client))
        assert await Member(client).commit(1) == Code.UNKNOWN_MEMBER_ID
        assert await leader.commit(1, index=1) == Code.UNKNOWN_TOPIC_OR_PARTITION
        assert await leader.commit(1, "m" * 4097) == Code.OFFSET_METADATA_TOO_LARGE
        joining = await start_joining(leader)
        assert await follower.commit(2) == 0  # on its way out of the old generation
        await follower.join()
        await joining
        assert await follower.commit(3) == Code.REBALANCE_IN_PROGRESS
        await leader.sync()
        follower.generation -= 1
        assert await follower.commit(4) == Code.ILLEGAL_GENERATION
        producer = await client.init_producer("x")
        assert await follower.commit_in_transaction(producer, 4) == Code.ILLEGAL_GENERATION
        assert await leader.committed(stable=True) == 2


async def test_a_follower_rebalances_the_group_only_with_new_metadata(tmp_path):
    async with running(tmp_path) as client:
        leader, follower = await form(Member(client), Member(client))
        assert (await follower.join()).generation_id == 2
        assert await leader.heartbeat() == 0
        follower.protocols = {"range": SUBSCRIPTION + b"gave up a partition"}
        joining = await start_joining(follower)
        assert bytes((await leader.join()).members[1].metadata).endswith(b"partition")
        assert (await joining).generation_id == 3


async def test_joins_that_are_refused(tmp_path):
    async with running(tmp_path, settings={"group.max.size": "2"}) as client:
        first, stranger = Member(client), Member(client)
        await first.join()
        stranger.protocols = {"other": b""}
        assert (await stranger.join()).error_code == Code.INCONSISTENT_GROUP_PROTOCOL
        refusals = {
            Code.INCONSISTENT_GROUP_PROTOCOL: Member(client, protocol_type="connect"),
            Code.INVALID_SESSION_TIMEOUT: Member(client, session_timeout_ms=0),
            Code.UNKNOWN_MEMBER_ID: Member(client),
        }
        refusals[Code.UNKNOWN_MEMBER_ID].id = "made-up"
        assert [(await each.join()).error_code for each in refusals.values()] == list(refusals)
        joining = await start_joining(Member(client))
        assert (await Member(client).join()).error_code == Code.GROUP_MAX_SIZE_REACHED
        await first.join()
        await joining


async def test_members_that_come_together_share_the_first_generation_and_vote(tmp_path):
    async with running(tmp_path, settings={"group.initial.rebalance.delay.ms": "20"}) as client:
        members = [Member(client) for _ in range(3)]
        for member, names in zip(members, ("xab", "ba", "yba"), strict=True):
            member.protocols = dict.fromkeys(names, b"")
        replies = await asyncio.gather(*(member.join() for member in members))
        assert {(each.generation_id, each.protocol_name) for each in replies} == {(1, "b")}


async def test_a_silent_member_expires_but_not_while_it_waits(tmp_path):
    async with running(tmp_path) as client:
        leader, hasty = Member(client), Member(client, version=3, session_timeout_ms=10)
        await leader.join()
        joining = await start_joining(hasty)
        await asyncio.sleep(0.05)
        assert len((await leader.join()).members) == 2
        await joining
        await leader.until_state("PreparingRebalance")
        assert await hasty.heartbeat() == Code.UNKNOWN_MEMBER_ID
        assert len((await leader.join()).members) == 1


async def test_a_rebalance_waits_only_so_long_for_a_join_or_a_sync(tmp_path):
    async with running(tmp_path) as client:
        late, prompt = (Member(client, rebalance_timeout_ms=50) for _ in range(2))
        await late.join()
        await late.sync()
        assert [each.member_id for each in (await prompt.join()).members] == [prompt.id]
        assert await late.heartbeat() == Code.UNKNOWN_MEMBER_ID
        await prompt.until_state("Empty")


@pytest.mark.parametrize("version", [5, 9])
async def test_a_static_member_comes_back_without_a_rebalance(tmp_path, version):
    async with running(tmp_path) as client:
        former, follower = await form(Member(client, "a"), Member(client, "b"))
        again = Member(client, "a", version)
        joined = await again.join()
        assert joined.generation_id == 2
        assert joined.skip_assignment if version == 9 else joined.leader == former.id
        assert await again.sync() == (0, b"L")
        assert await former.heartbeat() == Code.FENCED_INSTANCE_ID
        assert await follower.heartbeat() == 0
        assert await Member(client, "a").leave() == 0  # by the instance ID alone
        assert await follower.heartbeat() == Code.REBALANCE_IN_PROGRESS


async def test_a_restart_keeps_members_assignments_offsets_and_deletions(tmp_path):
    async with running(tmp_path) as client:
        await client.create()
        leader, follower = await form(Member(client), Member(client, "b"))
        await leader.commit(7)
    async with running(tmp_path) as client:
        leader.client = follower.client = client
        assert (await leader.heartbeat(), await follower.sync()) == (0, (0, b"F"))
        assert await leader.committed() == 7
        assert (await leader.leave(), await follower.leave()) == (0, 0)
        assert await leader.listed(states_filter=["stable"]) == []
        assert await leader.listed(states_filter=["EMPTY"]) == ["g"]
        assert await leader.delete_offset() == 0
    async with running(tmp_path) as leader.client:
        assert await leader.committed() == -1
        assert await leader.delete_group() == 0
    async with running(tmp_path) as leader.client:
        assert await leader.listed() == []


async def test_a_new_topic_does_not_inherit_its_namesakes_offsets(tmp_path):
    async with running(tmp_path) as client:
        await client.create()
        assert await Member(client).commit(7) == 0
        await client.delete()
        await client.create()
        assert await Member(client).committed() == -1


async def test_a_failed_disk_acknowledges_no_assignment_or_offset(tmp_path):
    async with running(tmp_path) as client:
        await client.create()
        member = Member(client)
        assert await member.commit(1) == 0
        await member.join()
        client.disk.changes_left = 0
        assert await member.sync({member: b"A"}) == (Code.COORDINATOR_NOT_AVAILABLE, b"")
        assert await member.commit(2) == Code.COORDINATOR_NOT_AVAILABLE
        assert await member.committed() == 1


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("ending", "expected"), [("commit", 9), ("abort", 1), ("fence", 1)])
async def test_offsets_in_a_transaction_share_its_fate(tmp_path, ending, expected, restart):
    async def finish(client):
        member = Member(client)
        assert await member.committed() == 1
        assert await member.committed(stable=True) == "UNSTABLE_OFFSET_COMMIT"
        if ending == "fence":
            await client.init_producer("x")
            late = await member.commit_in_transaction(producer, 10, announce=False)
            assert late == Code.INVALID_PRODUCER_EPOCH
        else:
            assert await client.end("x", producer, commit=ending == "commit") == 0
        assert await member.committed(stable=True) == expected

    async with running(tmp_path) as client:
        await client.create()
        member, producer = Member(client), await client.init_producer("x")
        await member.commit(1)
        unannounced = await member.commit_in_transaction(producer, 8, announce=False)
        assert unannounced == Code.INVALID_TXN_STATE
        assert await member.commit_in_transaction(producer, 9) == 0
        if not restart:
            await finish(client)
    async with running(tmp_path) as client:
        if restart:
            await finish(client)
        assert await Member(client).committed(stable=True) == expected


async def test_the_later_commit_wins_before_and_after_compaction(tmp_path):
    async with running(tmp_path) as client:
        await client.create()
        member, producer = Member(client), await client.init_producer("x")
        await member.commit_in_transaction(producer, 3)
        await member.commit(4)
        await client.end("x", producer, commit=True)
        await member.commit_in_transaction(producer, 5)
        await client.end("x", producer, commit=False)
        assert await member.committed() == 4
        log = client.node.leader(CONSUMER_OFFSETS, 0).log
        log.roll()
        await until(lambda: log.first_dirty_offset == log.end_offset)
    async with running(tmp_path) as client:
        assert await Member(client).committed(stable=True) == 4


async def test_a_committed_offset_is_read_as_format_2_stores_it(tmp_path):
    async with running(tmp_path) as client:
        await client.create()
        key = json.dumps(["g", ["t", str(client.node.leader("t", 0).id.topic_id), 0]])
        partition = client.node.leader(CONSUMER_OFFSETS, 0)
        Journal(lambda: partition).append([(key.encode(), b'[12,-1,""]')])
    async with running(tmp_path) as client:
        assert await Member(client).committed() == 12


@pytest.mark.parametrize("fault", ["stop", "kill", "cut_off"])
def test_the_coordinator_moves_with_its_logs_leader(fault):
    async def story(trio):
        async def coordinator():
            return (await trio.send(messages.FIND_COORDINATOR, key="g")).node_id

        await trio.create_on([1, 2, 3])
        former = trio.via = await coordinator()
        leader, follower = await form(Member(trio), Member(trio))
        producer = await trio.init_producer("x")
        assert (await leader.commit(7), await leader.commit_in_transaction(producer, 9)) == (0, 0)
        waiting = await start_joining(Member(trio))
        if fault == "cut_off":
            trio.cluster.cut_off(former)
            await trio.until(lambda: former in trio.cluster.controller.image.fenced)
            trio.cluster.reconnect(former)
            await asyncio.sleep(0.1)
        else:
            await getattr(trio, fault)(former)
            await trio.start(former)
        assert waiting.result().error_code == Code.NOT_COORDINATOR
        assert (await leader.heartbeat(), await leader.commit(1)) == (Code.NOT_COORDINATOR,) * 2
        assert await leader.listed() == []

        trio.via = await coordinator()
        assert (await leader.heartbeat(), await follower.sync()) == (0, (0, b"F"))
        assert await leader.committed() == 7
        assert await trio.end("x", producer, commit=True) == 0
        assert await leader.committed(stable=True) == 9

    World().run(story)


def test_sessions_run_on_a_new_coordinator_that_nobody_asks():
    async def story(trio):
        trio.via = 1
        member = Member(trio, session_timeout_ms=6000)
        await member.join()
        assert await member.sync() == (0, b"")
        await trio.stop(1)
        await asyncio.sleep(6.5)
        trio.via = 2
        assert (await member.describe()).group_state == "Empty"

    World().run(story)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(5))
async def test_unruly_members_get_every_answer_and_one_assignment(tmp_path, caplog, seed):
    leaders, answered = {}, set()

    async def live(client, random):
        member = None
        for _ in range(150):
            if member is None or random.random() < 0.05:  # it crashes, and starts anew
                timeouts = {
                    "session_timeout_ms": 15,
                    "rebalance_timeout_ms": random.choice([0, 10]),
                }
                instance = random.choice([None, None, "a", "b"])
                member = Member(client, instance, random.choice([5, 9]), **timeouts)
            await asyncio.sleep(random.choice([0, 0, 0.001, 0.004]))
            if (
                step := random.choice([member.join] * 3 + [member.heartbeat, member.leave])
            ) != member.join:
                await step()
            elif (joined := await step()).error_code:
                member = None
            elif random.random() < 0.9:
                if joined.members and not joined.skip_assignment:
                    assert leaders.setdefault(joined.generation_id, member.id) == member.id
                shares = {Member(client): str(member.generation).encode() for _ in joined.members}
                for each, shown in zip(shares, joined.members, strict=True):
                    each.id = shown.member_id
                error, share = await member.sync(shares)
                assert error or share == str(member.generation).encode()
                answered.add(error)

    async with running(tmp_path) as client, asyncio.timeout(60):
        await asyncio.gather(*(live(client, Random(seed * 10 + n)) for n in range(4)))
        await Member(client).until_state("Empty")
    assert {0, Code.REBALANCE_IN_PROGRESS} <= answered
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
