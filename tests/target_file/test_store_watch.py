"""Telling whose an object is."""

from tiercheck.faults.rules import Phase
from tiercheck.stores.directory.store import DirectoryStore
from tiercheck.stores.fingerprints import Fingerprint
from tiercheck.stores.s3.requests import S3Request
from tiercheck.stores.watch import StoreWatch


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
    watch.observe(S3Request("PUT", "/bucket/p/slot", ("p/slot",), Phase.AFTER))
    assert [held.key for held in watch.holdings("t", "id")] == ["slot"]
