"""Telling whose an object is."""

from types import SimpleNamespace

from tiercheck.faults.rules import Action, Operation, Phase, S3Action
from tiercheck.stores.directory.store import DirectoryStore
from tiercheck.stores.fingerprints import Fingerprint
from tiercheck.stores.proxy.requests import StoreRequest
from tiercheck.stores.s3.protocol import s3_meaning
from tiercheck.stores.watch import StoreWatch
from tiercheck.wire.records import Record, encode_records


def put(store, key, data=b"an index"):
    store.put(key, [data], len(data))


def batch(data):
    return [Fingerprint(0, 0, 0, data[4:], (data[:4],))]


def test_keys_without_an_id_are_shared_out_between_namesakes(tmp_path):
    store = DirectoryStore(tmp_path)
    watch = StoreWatch(store, lambda topic, topic_id: store.list(f"{topic}/"))
    watch.note("t", "old", batch(b"the old batch"))
    put(store, "t/1.index")
    watch.note("t", "new", batch(b"a newer batch"))
    put(store, "t/2.log", b"a newer batch")
    put(store, "t/2.index")
    put(store, "t/late.log", b"the old batch")

    assert watch.keys("t", "old") == ["t/1.index", "t/late.log"]
    assert watch.keys("t", "new") == ["t/2.index", "t/2.log"]


def test_a_key_with_an_id_is_that_topics_whenever_it_appears(tmp_path):
    store = DirectoryStore(tmp_path)
    watch = StoreWatch(store, lambda topic, topic_id: store.list(f"{topic_id}/"))
    watch.note("t", "old", batch(b"the old batch"))
    watch.note("t", "new", batch(b"a newer batch"))
    put(store, "old/late.index")
    assert (watch.keys("t", "old"), watch.keys("t", "new")) == (["old/late.index"], [])


def test_an_object_that_is_written_over_at_the_same_size_is_read_again(tmp_path):
    store = DirectoryStore(tmp_path)
    watch = StoreWatch(store, None, key_prefix="p/")
    watch.note("t", "id", batch(b"a newer batch"))
    put(store, "slot", b"another batch")
    assert watch.holdings("t", "id") == []
    put(store, "slot", b"a newer batch")
    watch.observe(StoreRequest("PUT", s3_meaning("PUT", "/bucket/p/slot", bytes), Phase.AFTER))
    assert [held.key for held in watch.holdings("t", "id")] == ["slot"]


def calls_about(watch, method, key, body=b""):
    calls = []
    gate = SimpleNamespace(
        ask=lambda call: calls.append(call) or Action.PASS, ask_s3=lambda _: S3Action.PASS
    )
    watch.decide(
        gate,
        StoreRequest(method, s3_meaning(method, f"/b/{key}", bytes), Phase.BEFORE, body),
        is_tap=True,
    )
    return [(call.operation, call.topic_id) for call in calls]


def test_an_upload_before_the_acknowledgement_is_told_by_its_records(tmp_path):
    watch = StoreWatch(store := DirectoryStore(tmp_path), None, key_prefix="")
    record = Record(0, 1_800_000_000_000, b"key", b"a value that no other has")
    watch.announce("id", [Fingerprint.of_record(0, record, is_random=True)])
    body = b"another header" + encode_records([record], -7, 12)
    assert calls_about(watch, "PUT", "object", body) == [(Operation.COPY, "id")]
    assert calls_about(watch, "PUT", "object", b"something else") == []
    put(store, "object", body)
    assert watch.holdings("t", "id") == []  # it is not acknowledged yet


def test_an_object_is_searched_only_for_the_topic_that_its_key_names(tmp_path):
    store = DirectoryStore(tmp_path)
    watch = StoreWatch(store, lambda topic, topic_id: store.list(f"{topic}/"), key_prefix="")
    watch.note("orders", "id-1", batch(data := b"the same batch"))
    watch.note("refunds", "id-2", batch(data))
    assert calls_about(watch, "PUT", "orders/1.log", data) == [(Operation.COPY, "id-1")]
    assert len(calls_about(watch, "PUT", "wal/1", data)) == 2


def test_a_common_record_is_told_from_its_twin_by_its_time():
    record = Record(0, 1_800_000_000_000, b"key", b"older")
    fingerprint = Fingerprint.of_record(0, record, is_random=False)
    encoded = encode_records([record], 0, record.timestamp_ms)
    assert fingerprint.is_in(record.timestamp_ms.to_bytes(8) + encoded)
    assert not fingerprint.is_in((record.timestamp_ms + 1).to_bytes(8) + encoded)


def test_a_listing_reaches_the_gate_as_a_read_of_no_topic(tmp_path):
    watch = StoreWatch(DirectoryStore(tmp_path), None, key_prefix="")
    assert calls_about(watch, "GET", "") == [(Operation.READ_INDEX, "")]
