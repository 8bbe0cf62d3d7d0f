"""The store's journal proves a cold read only if no other check can have caused the read."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from tiercheck.faults.rules import Phase
from tiercheck.kafka.cluster_handle import Capability, ColdReadProof, StoreLocation
from tiercheck.kafka.session import TopicPartition
from tiercheck.runner.planning.applicability import must_be_alone
from tiercheck.runner.planning.marks import Declaration
from tiercheck.stores.directory.store import DirectoryStore
from tiercheck.stores.fingerprints import Fingerprint
from tiercheck.stores.proxy.requests import StoreRequest
from tiercheck.stores.s3.protocol import s3_meaning
from tiercheck.stores.watch import StoreWatch
from tiercheck.tiering.batch_locator import BatchLocator
from tiercheck_reference.targets.sim.simulation import HANDLE

OURS, THEIRS = b"our own batch", b"their batch"


@pytest.mark.parametrize(
    ("stored", "is_alone", "is_proof"),
    [(OURS, False, True), (OURS + THEIRS, False, False), (OURS + THEIRS, True, True)],
)
def test_a_read_during_our_fetch(tmp_path, monkeypatch, stored, is_alone, is_proof):
    store = DirectoryStore(tmp_path)
    store.put("object", [stored], len(stored))
    watch = StoreWatch(store, None)
    for topic, data in (("ours", OURS), ("theirs", THEIRS)):
        watch.note(topic, topic, [Fingerprint(0, 0, 0, data[:4], data[4:])])
    watch.observe(SimpleNamespace(phase=Phase.BEFORE, kind=None, method="GET", keys=["object"]))

    log = SimpleNamespace(name=TopicPartition("ours", 0))
    probe = SimpleNamespace(timed_fetches_s={log.name: [(0, float("inf"))]})
    access = SimpleNamespace(handle=HANDLE, watch=watch, exclusive=is_alone, probe=probe)
    monkeypatch.setattr(BatchLocator, "_visit", lambda _, offset: (offset, None))
    assert BatchLocator(log, "ours", [], access).was_served_from_the_store(0) is is_proof


@pytest.mark.parametrize("is_anonymous", [False, True])
def test_checks_of_tiering_take_turns_where_no_key_names_a_topic(is_anonymous):
    handle = replace(
        HANDLE,
        dialect=replace(HANDLE.dialect, cold_read_proof=ColdReadProof.STORE_JOURNAL),
        store=StoreLocation("store", layout="opaque", plugin="", is_anonymous=is_anonymous),
    )
    declared = Declaration("OFF-01", (Capability.TIERING,), exclusive=False, own_settings=None)
    assert must_be_alone(handle, declared) is is_anonymous


@pytest.mark.parametrize(
    ("on_disk", "was_read", "is_proof"),
    [
        (THEIRS, True, True),
        (THEIRS, False, False),
        (OURS + THEIRS, True, False),
        (b"?", True, False),
    ],
    ids=["evicted", "never-read", "still-local", "files-show-no-batch"],
)
def test_a_read_that_no_fetch_caused(tmp_path, on_disk, was_read, is_proof):
    store = DirectoryStore(tmp_path / "store")
    store.put("object", [OURS], len(OURS))
    (data := tmp_path / "data").mkdir()
    (data / "segment").write_bytes(on_disk)
    watch = StoreWatch(store, None)
    watch.note("t", "id", noted := [Fingerprint(0, 0, 0, OURS), Fingerprint(0, 1, 1, THEIRS)])
    if was_read:
        watch.observe(StoreRequest("GET", s3_meaning("GET", "/bucket/object", bytes), Phase.BEFORE))

    handle = replace(HANDLE, data_folders={1: str(data)})
    probe = SimpleNamespace(timed_fetches_s={})
    access = SimpleNamespace(handle=handle, watch=watch, exclusive=False, probe=probe)
    locator = BatchLocator(SimpleNamespace(name=TopicPartition("t", 0)), "id", [], access)
    locator._noted = set(noted)
    assert locator.is_only_in_a_read_cache(0) is is_proof
