"""Each variant really has its trait: an observation gives one result with it, and another without.

A patch that ran but changed nothing would make the variant's green run worthless.
"""

import asyncio
import threading
from contextlib import ExitStack, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from reference.support import COMPACTED, NOW_MS, TIERED, batch, running, until
from tiercheck.config.secret import Secret
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck.wire import messages
from tiercheck.wire.batches import ProducerStamp, split_batches
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.compression import Codec
from tiercheck_reference import main
from tiercheck_reference.adapters import remote_storage
from tiercheck_reference.adapters.connection import Connection
from tiercheck_reference.config import remote_store, startup
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.variants.registry import all_variants

OBSERVATIONS = {}
TRAITS = "tiercheck_reference.variants.traits"
SMALL = {"segment.bytes": "300"}
LARGE_VALUE = bytes(200)
ROUNDS_S = 0.06  # many rounds of the broker's timers, which are 2 ms


def shows(expected, *names):
    def register(observe):
        for name in names or [observe.__name__.replace("_", "-")]:
            OBSERVATIONS[name] = observe, expected

    return register


async def write(client, *keys, value=b"value", **options):
    return [(await client.produce(batch((key, value), **options)))[1] for key in keys]


async def served(client, offset=0):
    return list(split_batches(bytes((await client.fetch(offset, max_wait_ms=1)).records)))


def segment_bases(client):
    return [segment.base_offset for segment in client.log.segments]


async def announced(client, api):
    await metadata(client)
    reply = await client.send(messages.API_VERSIONS)
    return next((k.min_version, k.max_version) for k in reply.api_keys if k.api_key == api.key)


async def metadata(client, *names):
    topics = [messages.METADATA.request.MetadataRequestTopic(name=name) for name in names]
    return (await client.send(messages.METADATA, topics=topics)).topics


async def tier(client, *keys):
    await client.create(TIERED | SMALL)
    await write(client, *keys, value=LARGE_VALUE)
    await until(lambda: client.log.local_start_offset == len(keys) - 1)


@shows([0, 2])
async def rolls_late(client):
    await client.create(SMALL)
    await write(client, b"a", b"b", b"c", value=LARGE_VALUE)
    return segment_bases(client)


@shows([0, 2])
async def rolls_by_time_only(client):
    await client.create(SMALL | {"segment.ms": "1000"})
    await write(client, b"a", b"b", value=LARGE_VALUE)
    client.log.clock.time_ms += 1000
    await write(client, b"c")
    return segment_bases(client)


@shows([0, 1, 2])
async def rolls_after_each_batch(client):
    await client.create()
    await write(client, b"a", b"b")
    return segment_bases(client)


@shows((ErrorCode.INVALID_CONFIG, 0))
async def segments_of_48_mib(client):
    return await client.create(TIERED | SMALL), await client.create(SMALL, name="plain")


@shows(("300", [0]))
async def clamps_segment_size(client):
    await client.create(SMALL)
    await write(client, b"a", b"b", value=LARGE_VALUE)
    return (await client.describe("segment.bytes"))[0][0], segment_bases(client)


@shows(ErrorCode.POLICY_VIOLATION)
async def refuses_segment_ms(client):
    await client.create()
    return await client.alter({"segment.ms": "1000"})


@shows((1, 0, [1]))
async def fence_batch(client):
    await client.create()
    producer = await client.init_producer("shop")
    await client.begin("shop", producer)
    data = batch((b"a", b"1"), producer=ProducerStamp(*producer, 0), transactional=True)
    _, offset = await client.produce(data, "shop")
    bases = [each.header.base_offset for each in await served(client)]
    return offset, await client.offset(-1, isolation=1), bases


@shows(([0, 3], [3]))
async def offset_gaps(client):
    await client.create()
    offsets = await write(client, b"a", b"b")
    return offsets, [each.header.base_offset for each in await served(client, 1)]


@shows([[(0, b"a")], [(1, b"b"), (2, b"c")]])
async def splits_batches(client):
    await client.create()
    await client.produce(batch((b"a", b"1"), (b"b", b"2"), (b"c", b"3")))
    return [[(r.offset, r.key) for r in each.records()] for each in await served(client)]


@shows(Codec.LZ4)
async def recompresses(client):
    await client.create()
    await write(client, b"a")
    return (await served(client))[0].header.codec


async def whole_batches_and_rest(client):
    await client.create()
    await write(client, b"a", b"b", b"c")
    data = bytes((await client.fetch(0)).records)
    whole = list(split_batches(data))
    return len(whole), len(data) > sum(len(each.data) for each in whole)


shows((1, False), "one-batch-per-reply")(whole_batches_and_rest)
shows((2, True), "cuts-last-batch")(whole_batches_and_rest)


@shows((0, 1))
async def empty_without_a_wait(client):
    await client.create()
    await write(client, b"a")
    return len((await client.fetch(0, max_wait_ms=0)).records), len(await served(client))


@shows(-1)
async def no_leader_epochs(client):
    await client.create()
    await write(client, b"a")
    return (await served(client))[0].header.leader_epoch


@shows(1)
async def throttles(client):
    replies = [await client.send(messages.FETCH, topics=[]) for _ in range(11)]
    return sum(reply.throttle_time_ms > 0 for reply in replies)


shows((4, 11), "old-api-versions")(lambda client: announced(client, messages.FETCH))
shows((12, 12), "new-api-versions")(lambda client: announced(client, messages.FETCH))


@shows(False)
async def no_topic_ids(client):
    await client.create()
    (topic,) = await metadata(client, "t")
    return bool(topic.topic_id and topic.topic_id.int)


@shows((0, -1))
async def never_reports_tiers(client):
    await tier(client, b"a", b"b")
    return await client.offset(-4), await client.offset(-5)


@shows(["b", "a"])
async def reorders_replies(client):
    shape = messages.FETCH.request.FetchTopic
    topics = [shape(topic=name, partitions=[shape.FetchPartition()]) for name in "ab"]
    return [each.topic for each in (await client.send(messages.FETCH, topics=topics)).responses]


@shows(True)
async def closes_idle_connections(client):
    reading = asyncio.create_task(Connection(1, lambda _: None).read_frame())
    await asyncio.wait([reading], timeout=1.2)
    reading.cancel()
    return reading.done() and isinstance(reading.exception(), ConnectionError)


@shows(0)
async def node_ids_from_zero(client):
    return startup._node_id(BrokerConfig({"node.id": "1"}))


@shows(["blue"])
async def echoes_any_setting(client):
    await client.create({"colour": "blue"})
    return [value for value, _ in await client.describe("colour")]


@shows([])
async def hides_broker_settings(client):
    return await client.describe("log.cleaner.backoff.ms", resource=(4, "1"))


@shows(ErrorCode.INVALID_CONFIG)
async def keeps_tiered_tombstones(client):
    return await client.create(TIERED | {"delete.retention.ms": "1"})


@shows(ErrorCode.NOT_LEADER_OR_FOLLOWER)
async def new_topics_lack_a_leader(client):
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(f"{TRAITS}.administration.time", SimpleNamespace(monotonic=lambda: 0))
        await client.create()
        return (await client.fetch(0)).error_code


@shows({0, 89})
async def mutation_quota(client):
    await client.send(messages.DELETE_TOPICS, 5, topic_names=[f"t{n}" for n in range(200)])
    return {await client.create(), await client.create(version=5)}


async def survivors(client, at_most):
    with suppress(TimeoutError):
        async with asyncio.timeout(30 if at_most else ROUNDS_S):
            while len(await client.read_committed()) > at_most:
                await asyncio.sleep(0.002)
    return [key for _, key, _ in await client.read_committed()]


@shows([b"a"])
async def cleans_the_active_segment(client):
    await client.create(COMPACTED)
    await write(client, b"a", b"a")
    return await survivors(client, int(client.has_variant))


@shows([b"a", b"b"])
async def ignores_dirty_ratio(client):
    await client.create(COMPACTED | SMALL | {"min.cleanable.dirty.ratio": "1"})
    await write(client, b"a", b"a", b"b", value=LARGE_VALUE)
    return await survivors(client, 2 * client.has_variant)


@shows([b"a", b"a", b"a"])
async def spares_the_newest_segment(client):
    await client.create(COMPACTED | SMALL)
    await write(client, b"a", b"a", b"a", b"a", value=LARGE_VALUE)
    return await survivors(client, 3 if client.has_variant else 2)


@shows(1)
async def drops_empty_batches(client):
    await client.create(COMPACTED | SMALL)
    producer = ProducerStamp(*await client.init_producer(), 0)
    await write(client, b"a", value=LARGE_VALUE, producer=producer)
    await write(client, b"a", b"b", value=LARGE_VALUE)
    await survivors(client, 2)
    return (await served(client))[0].header.base_offset


@shows(1)
async def retention_by_record(client):
    await client.create({"retention.ms": "1000"})
    await write(client, b"a", timestamp_ms=NOW_MS - 500)
    await write(client, b"b")
    client.log.clock.time_ms += 600
    await (
        until(lambda: client.log.start_offset) if client.has_variant else asyncio.sleep(ROUNDS_S)
    )
    return await client.offset(-2)


@shows(True)
async def read_cache(client):
    return remote_store._chunk_cache({}) is not None


@shows(True)
async def lists_before_reading(client):
    await tier(client, b"a", b"b")
    listings, sound = [], client.store.list
    client.store.list = lambda prefix="": listings.append(prefix) or sound(prefix)
    await served(client)
    return bool(listings)


@shows("chunked")
async def chunked_puts(client):
    class Store(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.server.encoding = self.headers["Transfer-Encoding"]
            while self.server.encoding and (size := int(self.rfile.readline(), 16)):
                self.rfile.read(size + 2)
            self.rfile.read(2 * bool(self.server.encoding))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Store) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        store = remote_storage._object_store(S3Bucket(url, "b-1", "r", Secret("k"), Secret("s")))
        store.put("key", [], 0)
        store.close()
        return server.encoding


@shows(True)
async def deletes_lazily(client):
    await tier(client, b"a", b"b")
    await client.delete()
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(f"{TRAITS}.objects._DELETE_DELAY_S", 60)
        await (
            asyncio.sleep(ROUNDS_S)
            if client.has_variant
            else until(lambda: not client.store.list())
        )
    return bool(client.store.list())


@shows(True)
async def shared_objects(client):
    for name in "tu":
        await client.create(TIERED | {"local.retention.bytes": "0"}, name=name)
        await client.produce(batch((f"key of {name}".encode(), LARGE_VALUE)), topic=name)
    for name in "tu":  # in one step of the event loop, so that one round uploads both
        client.node.leader(name, 0).log.roll()
    await until(lambda: all(client.node.leader(name, 0).log.local_start_offset for name in "tu"))
    stored = [client.store.get(key) for key, _ in client.store.list()]
    return any(b"key of t" in data and b"key of u" in data for data in stored)


@shows((1, [b"a", b"b", b"c", b"d"]))
async def merged_objects(client):
    await tier(client, b"a", b"b", b"c", b"d")
    if client.has_variant:
        await until(lambda: len(client.store.list()) == 1)
    return len(client.store.list()), [key for _, key, _ in await client.read_committed()]


async def stored_and_local_at_the_acknowledgement(client):
    await client.create()
    client.send = partial(client.send, timeout_ms=30_000)
    await write(client, b"a")
    return bool(client.store.list()), sum(each.size_bytes for each in client.log.segments)


shows((True, 0), "no-local-tier", "automq")(stored_and_local_at_the_acknowledgement)


@shows((0, [], True))
async def redpanda(client):
    own = dict.fromkeys(("redpanda.remote.write", "redpanda.remote.read"), "true")
    if error := await client.create(own):
        return error
    return error, await client.describe("remote.storage.enable"), client.log.config.is_tiered


@shows([(1, 2, -1)])
async def rebuilds_batches(client):
    await client.create()
    producer = ProducerStamp(*await client.init_producer(), 0)
    await client.produce(batch((b"a", b"1"), (b"b", b"2"), producer=producer))
    await write(client, b"c")
    headers = [each.header for each in await served(client, 1)]
    return [(each.base_offset, each.record_count, each.producer_id) for each in headers]


@shows((5_000_000_000, [5_000_000_000]))
async def high_first_offset(client):
    await client.create()
    return await client.offset(-2), await write(client, b"a")


@shows((0, 2))
async def late_markers(client):
    await client.create()
    producer = await client.init_producer("x")
    await client.begin("x", producer)
    stamp = ProducerStamp(*producer, 0)
    await client.produce(batch((b"a", b"1"), producer=stamp, transactional=True), "x")
    await client.end("x", producer, commit=True)
    at_the_reply = await client.offset(-1, isolation=1)
    client.log.clock.time_ms += 500
    client.cluster.transactions.end_overdue()
    return at_the_reply, await client.offset(-1, isolation=1)


@shows(([*[0] * 6, ErrorCode.NOT_LEADER_OR_FOLLOWER, 0],) * 2)
async def hands_partitions_over(client):
    await client.create()
    writes = [(await client.produce(batch((b"a", b"1"))))[0] for _ in range(8)]
    return writes, [(await client.fetch(0)).error_code for _ in range(8)]


@shows(([b"0", b"0", b"4", b"end"], [b"0", b"4", b"end"]))
async def compacts_half_the_keys_first(client):
    async def keys():
        return [key for _, key, _ in await client.read_committed()]

    await client.create(COMPACTED)
    await write(client, b"0", b"4", b"0", b"4")
    client.log.roll()
    await write(client, b"end")
    await until(lambda: client.log.rewrites and not client.log.is_being_cleaned)
    after_one_pass = await keys()
    client.log.clock.time_ms += 1000
    await until(lambda: client.log.first_dirty_offset == 4)
    return after_one_pass, await keys()


async def observe(name, folder, *, has_variant):
    """The variant's `_serve`, if it has patched that, gives the wrapper of the storage."""
    calls = []
    with pytest.MonkeyPatch.context() as patches, ExitStack() as stack:
        patches.setattr(main, "_serve", lambda startup, host, wrap_storage: wrap_storage)
        if has_variant:
            stack.callback(all_variants()[name].apply(lambda: calls.append(name)))
        wrap = main._serve(SimpleNamespace(data_folder=folder / "data"), None, lambda same: same)
        async with running(folder, wrap_storage=wrap) as client:
            client.has_variant = has_variant
            found = await OBSERVATIONS[name][0](client)
    return found, bool(calls)


@pytest.mark.parametrize("name", all_variants())
def test_a_variant_has_its_trait_and_the_plain_broker_has_not(tmp_path, name):
    expected = OBSERVATIONS[name][1]
    assert asyncio.run(observe(name, tmp_path / "with", has_variant=True)) == (expected, True)
    assert asyncio.run(observe(name, tmp_path / "without", has_variant=False))[0] != expected
