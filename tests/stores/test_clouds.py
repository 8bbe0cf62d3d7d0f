"""The emulators of Azure and GCS, their client, and their faults in each service's own words."""

import json

import pytest
import urllib3
from msgspec.structs import replace

from side_servers import running_store
from tiercheck.faults.rules import S3Action
from tiercheck.stores.base import ObjectNotFound, StoreError
from tiercheck.stores.kinds import backend_of, open_store


@pytest.fixture(
    scope="module",
    params=[pytest.param(kind, marks=pytest.mark.xdist_group(kind)) for kind in ("azure", "gcs")],
)
def server(request, tmp_path_factory):
    with running_store(request.param, tmp_path_factory.mktemp(request.param)) as server:
        yield server


def through_the_proxy(server):
    port = backend_of(server.place).protocol(server.place)[1]
    url = server.place.endpoint_url.replace(f":{port}", f":{server.proxy.port}")
    return type(server.place)(
        url, *(getattr(server.place, f) for f in server.place.__struct_fields__[1:])
    )


@pytest.mark.parametrize("without", ["sas_token", "account_key"])
def test_the_client_keeps_the_contract_of_a_store(server, monkeypatch, without):
    place = backend_of(server.place).new_place(server.place, without.replace("_", "-"))
    place = replace(place, **{without: None}) if hasattr(place, without) else place
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{server.proxy.port}")
    monkeypatch.setenv("NO_PROXY", "")
    before = server.proxy.traffic.totals()
    with open_store(place) as store:
        for key in ("a-1/x y+z", "a-2/0/b", "a", "b/c"):
            store.put(key, [b"hel", b"lo"], 5)
        store.put("empty", [], 0)
        assert [each.key for each in store.list("a-")] == ["a-1/x y+z", "a-2/0/b"]
        assert [tuple(each) for each in store.list("b/")] == [("b/c", 5)]
        assert len(store.list()) == 5
        ranges = [(0, None), (1, None), (1, 2), (3, 99), (5, 1), (9, None), (1, 0)]
        assert [store.get("a", *each) for each in ranges] == [
            b"hello",
            b"ello",
            b"el",
            b"lo",
            b"",
            b"",
            b"",
        ]
        assert store.get("empty") == store.get("empty", 0, 9) == b""
        with pytest.raises(StoreError, match="does not have 9 bytes"):
            store.put("a", [b"short"], 9)
        assert store.get("a") == b"hello"
        for _ in range(2):
            store.delete("a")
        with pytest.raises(ObjectNotFound):
            store.get("a")
    assert server.proxy.traffic.totals() == before  # the environment's proxy was not used


@pytest.mark.parametrize(
    ("action", "answers"),
    [
        (S3Action.UNAVAILABLE, ("503 ServerBusy", "503")),
        (S3Action.THROTTLED, ("500 OperationTimedOut", "429")),
        (S3Action.FORBIDDEN, ("403 AuthorizationPermissionMismatch", "403")),
    ],
)
def test_a_fault_is_one_request_and_names_no_secret(server, monkeypatch, action, answers):
    asked = []
    monkeypatch.setattr(server.proxy, "ask", lambda request: asked.append(request.keys) or action)
    with open_store(through_the_proxy(server)) as store, pytest.raises(StoreError) as raised:
        store.get("folder/key")
    assert (
        str(raised.value)
        == f"cannot read folder/key: HTTP {answers[backend_of(server.place).name == 'gcs']}"
    )
    assert asked == [("tiered/folder/key",)]


def test_a_resumable_upload_bears_a_repeated_chunk_and_a_question_about_its_status(tmp_path):
    with running_store("gcs", tmp_path) as gcs, open_store(gcs.place) as store:
        url = f"http://127.0.0.1:{gcs.proxy.port}/upload/storage/v1/b/tiercheck/o?uploadType=resumable"
        session = urllib3.request("POST", url, json={"name": "tiered/k"}).headers["Location"]

        def send(content_range, body=b""):
            headers = {"Content-Range": f"bytes {content_range}"}
            reply = urllib3.request("PUT", session, body=body, headers=headers, redirect=False)
            return reply.status, reply.headers.get("Range") or json.loads(reply.data or "{}").get(
                "size"
            )

        assert send("*/*") == (308, None)
        assert send("0-2/*", b"abc") == send("0-2/*", b"abc") == send("*/*") == (308, "bytes=0-2")
        assert send("4-4/5", b"e")[0] == 400
        assert store.list() == []
        assert send("2-4/5", b"cde") == send("*/*") == (200, "5")
        assert store.get("k") == b"abcde"
