"""Listings behind the S3 proxy are current, and cost only what has changed."""

from random import Random

import pytest

from tiercheck.faults.rules import Phase
from tiercheck.stores import proxied
from tiercheck.stores.base import StoredObject, StoreError
from tiercheck.stores.proxied import ProxiedStore
from tiercheck.stores.proxy.requests import StoreRequest
from tiercheck.stores.s3.protocol import s3_meaning
from tiercheck.stores.watch import StoreWatch


class CountingStore:
    def __init__(self):
        self.sizes = {}
        self.listed = []
        self.is_down = False

    def list(self, prefix=""):
        if self.is_down:
            raise StoreError("down")
        self.listed.append(prefix)
        return sorted(StoredObject(*e) for e in self.sizes.items() if e[0].startswith(prefix))


@pytest.fixture
def real(monkeypatch):
    monkeypatch.setattr(proxied, "_LISTING_LASTS_S", 1000)
    return CountingStore()


def test_only_what_a_request_has_changed_is_listed_again(real):
    real.sizes = {"a/1": 1, "b/1": 1}
    watch = StoreWatch(store := ProxiedStore(real), None, key_prefix="p/")
    assert store.list() == store.list()
    real.sizes["b/2"] = 2
    watch.observe(StoreRequest("PUT", s3_meaning("PUT", "/bucket/p/b/2", bytes), Phase.AFTER))
    assert [key for key, _ in store.list()] == ["a/1", "b/1", "b/2"]
    assert real.listed == ["", "b/2"]


def test_any_changes_give_the_stores_own_listing(real):
    store, random = ProxiedStore(real), Random(1)
    for _ in range(300):
        for _ in range(random.choice([0, 1, 3, 20])):
            key = f"{random.randrange(12)}/{random.randrange(12)}"
            if real.sizes.pop(key, None) is None or random.random() < 0.3:
                real.sizes[key] = random.randrange(9)
            store.note_change(key)
        prefix = random.choice(["", "1", "1/", "2/1"])
        assert store.list(prefix) == real.list(prefix)


def test_a_failed_listing_is_not_taken_for_an_empty_store(real):
    store, real.sizes, real.is_down = ProxiedStore(real), {"a": 1}, True
    with pytest.raises(StoreError):
        store.list()
    real.is_down = False
    assert store.list() == [("a", 1)]
