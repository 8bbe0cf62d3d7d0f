"""The probe, the reader and the admin against scripted brokers that use the protocol's freedoms."""

import socket
import struct
import threading
from contextlib import closing, suppress
from unittest.mock import MagicMock
from uuid import UUID

import pytest

from tiercheck.checks.fetch_session import FetchSession
from tiercheck.kafka import session as session_module
from tiercheck.kafka.admin import Admin
from tiercheck.kafka.cluster_handle import Dialect
from tiercheck.kafka.probe import Probe
from tiercheck.kafka.reader import OutOfRange, PartitionReader
from tiercheck.kafka.session import Session, TopicPartition
from tiercheck.kafka.transport import Address, BadReply, NoReply, TcpTransport
from tiercheck.outcomes import PromiseBroken, Unsupported
from tiercheck.waiting import throttling
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.waiting.waits import Expired, Waits
from tiercheck.wire import messages
from tiercheck.wire.batches import build_batch
from tiercheck.wire.codes import ConfigResource, ErrorCode, Isolation, OffsetQuery, error_name
from tiercheck.wire.records import Record
from tiercheck.wire.versions import usual_version

APIS = {api.key: api for api in vars(messages).values() if isinstance(api, messages.Api)}
DEADLINES = Deadlines(background_s=10, prompt_s=3)
PARTITION, TOPIC_ID = TopicPartition("t", 0), UUID(int=7)
NODES = [Address("127.0.0.1", port) for port in (1, 2)]  # node IDs 0 and 1; nothing is sent there
RECORDS = [Record(offset, 5, b"key", b"%d" % offset) for offset in (0, 1, 5, 6)]


class VirtualTime:
    """Stands in for a `Clock` and for the module `time`."""

    now_s = 0.0

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds

    monotonic_s, pause = monotonic, sleep


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = VirtualTime()
    for module in (session_module, throttling):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(throttling.THROTTLED, "_until_s", float("-inf"))
    return clock


class Broker:
    """A transport to two nodes. Node 0 leads a log with a gap, and node 1 is the controller."""

    def __init__(self, **versions):
        self.offers = {api.name: (0, api.request.max_version) for api in APIS.values()} | versions
        self.requests = []
        self.log_start, self.latest, self.throttle_ms = 0, 7, 0
        self.refusals = []  # the errors of the next changes of topics
        self.before_fetch = lambda request, node: None  # may give the reply's fields

    def sent(self, api):
        return [(node, request) for each, node, request in self.requests if each == api]

    def close(self):
        pass

    def send(self, node, frame):
        key, version, correlation_id = messages.read_request_prefix(frame)
        api = APIS[key]
        lowest, highest = self.offers[api.name]
        if api == messages.API_VERSIONS and version < lowest:
            own = api.response.ApiVersion(api_key=key, min_version=lowest, max_version=highest)
            fields = {"error_code": ErrorCode.UNSUPPORTED_VERSION, "api_keys": [own]}
        else:
            assert lowest <= version <= highest
            self.requests.append(
                (api, node, request := messages.decode_request(api, version, frame))
            )
            fields = getattr(self, f"on_{api.name}")(api.response, request, node)
        reply = api.response(version=version, throttle_time_ms=self.throttle_ms, **fields)
        return messages.encode_response(reply, correlation_id)

    def on_ApiVersions(self, response, request, node):
        offered = ((key, self.offers[api.name]) for key, api in APIS.items())
        entry = response.ApiVersion
        keys = [entry(api_key=k, min_version=o[0], max_version=o[1]) for k, o in offered if o]
        return {"api_keys": keys}

    def on_Metadata(self, response, request, node):
        topic, broker = response.MetadataResponseTopic, response.MetadataResponseBroker
        led = topic.MetadataResponsePartition(
            partition_index=0, leader_id=0, replica_nodes=[0, 1], isr_nodes=[0], offline_replicas=[]
        )
        return {
            "brokers": [
                broker(node_id=n, host=at.host, port=at.port) for n, at in enumerate(NODES)
            ],
            "controller_id": 1,
            "topics": [topic(name="t", topic_id=TOPIC_ID, partitions=[led])],
        }

    def on_ListOffsets(self, response, request, node):
        is_end = request.topics[0].partitions[0].timestamp == OffsetQuery.LOG_END
        topic = response.ListOffsetsTopicResponse
        found = topic.ListOffsetsPartitionResponse(offset=self.latest if is_end else self.log_start)
        return {"topics": [topic(name="t", partitions=[found])]}

    def on_Fetch(self, response, request, node):
        (asked,), topic = request.topics, response.FetchableTopicResponse
        assert asked.topic == "t" or asked.topic_id == TOPIC_ID
        offset = asked.partitions[0].fetch_offset
        batch = build_batch(RECORDS[:2] if offset < 2 else RECORDS[2:]).data
        fields = self.before_fetch(request, node) or {
            "error_code": ErrorCode.OFFSET_OUT_OF_RANGE if offset < self.log_start else 0,
            "records": batch + batch[:70] if self.log_start <= offset < 7 else b"",
        }
        data = topic.PartitionData(high_watermark=7, aborted_transactions=[], **fields)
        return {"responses": [topic(topic="t", topic_id=TOPIC_ID, partitions=[data])]}

    def on_CreateTopics(self, response, request, node):
        error = self.refusals.pop(0) if self.refusals else 0
        return {"topics": [response.CreatableTopicResult(name="t", error_code=error, configs=[])]}

    def on_DeleteTopics(self, response, request, node):
        names = request.topic_names or [each.name for each in request.topics]
        errors = {name: self.refusals.pop(0) if self.refusals else 0 for name in reversed(names)}
        result = response.DeletableTopicResult
        return {"responses": [result(name=name, error_code=e) for name, e in errors.items()]}

    def on_AlterConfigs(self, response, request, node):
        return {"responses": [response.AlterConfigsResourceResponse(resource_name="t")]}


def reader_of(broker, clock):
    return PartitionReader(PARTITION, Probe(Session(NODES[0], broker), 1), Waits(clock, DEADLINES))


def admin_of(broker):
    return Admin(Session(NODES[0], broker), 1, Dialect(DEADLINES))


@pytest.mark.parametrize(
    "versions",
    [
        {},
        {"Fetch": (0, 4), "ListOffsets": (0, 1), "Metadata": (0, 1), "ApiVersions": (0, 0)},
        {"Fetch": (16, 99), "ListOffsets": (9, 99), "Metadata": (13, 99), "ApiVersions": (3, 99)},
    ],
    ids=["all", "old", "new"],
)
def test_a_log_with_a_gap_and_cut_batches_is_read_in_any_versions(clock, versions):
    assert reader_of(Broker(**versions), clock).read() == RECORDS


def test_a_fetch_session_is_asked_for_again_after_a_throttled_reply():
    class Throttling(Broker):
        def on_Fetch(self, response, request, node):
            self.throttle_ms = 100 if len(self.sent(messages.FETCH)) < 3 else 0
            if self.throttle_ms:
                return {"responses": []}
            return super().on_Fetch(response, request, node) | {"session_id": 9}

    session, log = Session(NODES[0], Throttling(Fetch=(0, 12))), MagicMock(log_start=lambda: 0)
    log.name = PARTITION
    context = MagicMock(session=session, probe=Probe(session, 1))
    fetch_session = FetchSession(context, [log], Isolation.READ_UNCOMMITTED, 1000)
    fetch_session.fetch()
    assert (fetch_session.id, fetch_session.received[log]) == (9, RECORDS[:2])


def test_versions_that_the_probe_cannot_speak_are_unsupported(clock):
    assert usual_version(messages.FETCH, range(4)) == usual_version(messages.FETCH, range(99, 100))
    with pytest.raises(Unsupported, match="Fetch"):
        reader_of(Broker(Fetch=(0, 3)), clock).read()


def test_an_old_metadata_request_names_no_topic_that_it_might_create():
    session = Session(NODES[0], broker := Broker(Metadata=(1, 3)))
    assert session.metadata("gone").error == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert [request.topics for _, request in broker.sent(messages.METADATA)] == [None]


def test_a_fetch_offers_an_ordinary_wait_but_does_not_linger_at_the_end(clock):
    reader = reader_of(broker := Broker(), clock)
    for offset in (0, 7, 6):
        reader.try_fetch(offset)
    assert [request.max_wait_ms for _, request in broker.sent(messages.FETCH)] == [500, 1, 500]


def test_empty_replies_make_the_reader_wait_longer_and_endless_ones_fail(clock):
    broker = Broker()
    broker.before_fetch = lambda request, _: request.max_wait_ms < 2500 and {"records": None}
    assert reader_of(broker, clock).read() == RECORDS
    broker.before_fetch = lambda *_: {"records": None}
    with pytest.raises(PromiseBroken, match="stalled-read"):
        reader_of(broker, clock).read()


def test_a_fetch_follows_the_leader_to_its_preferred_replica(clock):
    broker = Broker()
    referral = {"preferred_read_replica": 1, "records": b""}
    broker.before_fetch = lambda _, node: node == NODES[0] and referral
    assert reader_of(broker, clock).read() == RECORDS


@pytest.mark.parametrize("last_stable_offset", [5, 6])
def test_only_unused_offsets_before_an_open_transaction_end_a_scan(clock, last_stable_offset):
    def withhold(request, _):
        is_held = request.isolation_level and request.topics[0].partitions[0].fetch_offset >= 2
        return is_held and {"records": b"", "last_stable_offset": last_stable_offset}

    reader = reader_of(broker := Broker(), clock)
    broker.latest, broker.before_fetch = last_stable_offset, withhold
    if last_stable_offset == RECORDS[2].offset:
        assert reader.read_to_the_end(0, Isolation.READ_COMMITTED) == (RECORDS[:2], 2)
    else:
        with pytest.raises(PromiseBroken, match="stalled-read"):
            reader.read_to_the_end(0, Isolation.READ_COMMITTED)


@pytest.mark.parametrize("owed_below", [2, 7])
def test_a_log_may_end_in_unused_offsets_but_not_in_withheld_records(clock, owed_below):
    def withhold(request, _):
        return request.topics[0].partitions[0].fetch_offset >= 2 and {"records": b""}

    reader = reader_of(broker := Broker(), clock)
    broker.before_fetch, reader._may_end_before = withhold, lambda at: at >= owed_below
    if owed_below == 2:
        assert reader.read() == reader.read() == RECORDS[:2]
        assert len(broker.sent(messages.FETCH)) == 2 + 3  # the end is found out only once
    else:
        with pytest.raises(PromiseBroken, match="stalled-read"):
            reader.read()


def test_a_slow_reply_is_not_taken_for_an_unused_end(clock):
    reader = reader_of(broker := Broker(), clock)
    broker.before_fetch = lambda request, _: request.max_wait_ms < 2000 and {"records": None}
    reader._may_end_before = lambda _: True
    assert reader.read() == RECORDS


def test_a_skipped_offset_stands_for_the_last_served_one(clock):
    reader = reader_of(Broker(), clock)
    assert [reader._last_served(0, offset) for offset in (1, 2, 4, 5)] == [1, 1, 1, 5]


def test_only_a_scan_without_a_start_follows_log_start(clock):
    broker = Broker()
    broker.before_fetch = lambda *_: setattr(broker, "log_start", 5)
    assert reader_of(broker, clock).read() == RECORDS[2:]
    with pytest.raises(OutOfRange):
        reader_of(broker, clock).read(0)


@pytest.mark.parametrize("latest", [2, 6])
def test_a_low_log_end_hides_no_record_and_is_noted_once(clock, latest):
    reader = reader_of(broker := Broker(), clock)
    broker.latest = latest
    assert reader.read() == reader.read() == RECORDS
    assert [each.fields["answer"] for each in reader.wait.breaches] == ["too low"]


def test_throttling_is_obeyed_and_does_not_count_against_a_deadline(clock):
    reader = reader_of(broker := Broker(), clock)
    broker.throttle_ms = 8000
    looks = iter(range(5))
    reader.wait.poll("five looks", lambda: reader.log_end() and next(looks), lambda n: n == 4)
    assert clock.now_s >= 8 * (len(broker.requests) - 2)  # the first two wait for nothing
    with pytest.raises(Expired):
        reader.wait.poll("what never happens", reader.log_start)


def test_a_throttled_fetch_that_names_no_partition_is_no_answer(clock):
    broker = Broker()
    broker.throttle_ms, broker.log_start, answer = 100, 5, broker.on_Fetch
    withheld = iter([{"responses": []}] * 2)
    broker.on_Fetch = lambda *arguments: next(withheld, None) or answer(*arguments)
    reply = Probe(Session(NODES[0], broker), 1).fetch({PARTITION: 0})[PARTITION]
    assert reply.error == ErrorCode.OFFSET_OUT_OF_RANGE


def test_only_the_throttled_topics_are_deleted_again():
    broker = Broker(DeleteTopics=(6, 6))
    broker.refusals = [ErrorCode.THROTTLING_QUOTA_EXCEEDED, ErrorCode.TOPIC_DELETION_DISABLED]
    answers = admin_of(broker).delete_topics("a", "b")
    assert [answer.error for answer in answers] == [ErrorCode.TOPIC_DELETION_DISABLED, 0]
    assert [len(request.topics) for _, request in broker.sent(messages.DELETE_TOPICS)] == [2, 1]


def test_a_creation_finds_the_controller_and_a_refusal_is_final():
    broker = Broker()
    put_off = [ErrorCode.NOT_CONTROLLER, ErrorCode.THROTTLING_QUOTA_EXCEEDED]
    broker.refusals = [*put_off, ErrorCode.INVALID_CONFIG]
    assert admin_of(broker).create_topic("t", {}).error == ErrorCode.INVALID_CONFIG
    assert [node for node, _ in broker.sent(messages.CREATE_TOPICS)] == [*NODES, NODES[1]]


def test_without_incremental_changes_every_override_is_sent():
    admin = admin_of(broker := Broker(IncrementalAlterConfigs=None, DescribeConfigs=None))
    admin.create_topic("t", {"kept": 1, "changed": 1, "removed": 1})
    assert admin.alter(ConfigResource.TOPIC, "t", {"changed": 2, "removed": None}).accepted
    ((_, request),) = broker.sent(messages.ALTER_CONFIGS)
    assert {c.name: c.value for c in request.resources[0].configs} == {"kept": "1", "changed": "2"}
    assert admin.shows("t", {"changed": 2})


def test_every_error_code_up_to_the_latest_has_a_name():
    assert [code for code in range(-1, 137) if error_name(code).startswith("error")] == []


def test_a_reply_without_the_partition_is_malformed(clock):
    broker = Broker()
    broker.on_ListOffsets = lambda *_: {"topics": []}
    with pytest.raises(BadReply) as raised:
        reader_of(broker, clock).log_start()
    violation = raised.value.violation
    assert (violation.kind, violation.requirement) == ("malformed-reply", "LOG-01")
    assert violation.expected == "an answer to ListOffsets v11 (timestamp -2)"


@pytest.fixture
def session_over_tcp():
    """Serves a `Broker` on loopback. `treat` says what becomes of a connection's nth request."""

    def serve(listener, treat, broker):
        for _ in range(10):
            with listener.accept()[0] as connection, connection.makefile("rb") as stream:
                for serial, prefix in enumerate(iter(lambda: stream.read(4), b"")):
                    frame = stream.read(int.from_bytes(prefix))
                    how = treat(serial, APIS[messages.read_request_prefix(frame).api_key])
                    if how == "hang-up":
                        break
                    if how != "silence":
                        reply = broker.send(NODES[0], frame)
                        connection.sendall(struct.pack(">I", len(reply)) + reply)

    with socket.create_server(("127.0.0.1", 0)) as listener, closing(TcpTransport(1)) as transport:

        def start(treat):
            def until_closed():
                with suppress(OSError):
                    serve(listener, treat, Broker())

            threading.Thread(target=until_closed, daemon=True).start()
            return Session(Address(*listener.getsockname()), transport)

        yield start


def test_a_used_connection_may_close_at_any_time(session_over_tcp):
    session = session_over_tcp(lambda serial, _: serial and "hang-up")
    assert len(session.nodes()) == 2
    assert Admin(session, 1).create_topic("t", {}).accepted


@pytest.mark.parametrize("how", ["hang-up", "silence"])
def test_a_request_that_is_never_answered_is_named(session_over_tcp, how):
    session = session_over_tcp(lambda _, api: api == messages.METADATA and how)
    with pytest.raises(NoReply, match="Metadata v12 got no reply") as raised:
        session.nodes()
    assert raised.value.violation.fields == {"api": "Metadata", "how": how, "version": 12}


def test_a_broker_that_cannot_be_reached_has_broken_no_promise():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(NoReply) as raised:
            Session(Address(*bound.getsockname()), TcpTransport(1)).nodes()
    assert raised.value.violation is None
