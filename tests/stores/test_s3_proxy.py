from contextlib import closing

import pytest
import urllib3
from minio import Minio
from minio.deleteobjects import DeleteObject
from msgspec.structs import replace

from side_servers import running_minio
from tiercheck.faults.gate import Gate
from tiercheck.faults.rules import Action, Operation, Phase, Rule, S3Action, StoreCall
from tiercheck.stores.base import StoreError
from tiercheck.stores.proxy.requests import by_segment
from tiercheck.stores.s3.store import S3Store

TOPIC_ID = "-" + "A" * 21
STEM = f"a-1-{TOPIC_ID}/0/{7:020d}-{'B' * 21}-"
LOG, INDEXES = f"{STEM}.log", f"{STEM}.indexes"
FAILURES = [S3Action.UNAVAILABLE, S3Action.FORBIDDEN, S3Action.RESET, S3Action.CUT_BODY]


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as minio:
        yield minio


@pytest.fixture
def gate(minio):
    gate = Gate()
    minio.proxy.ask = by_segment(gate.decide_s3)
    return gate


@pytest.fixture
def direct(minio):
    with closing(S3Store(minio.place)) as store:
        store.put(LOG, [b"old log"], 7)
        store.put(INDEXES, [b"index"], 5)
        yield store


@pytest.fixture
def proxied(minio, gate, direct):
    bucket = replace(minio.place, endpoint_url=f"http://127.0.0.1:{minio.proxy.port}")
    with closing(S3Store(bucket)) as store:
        yield store


def inject(gate, action, operation, phase=Phase.BEFORE, topic_id=TOPIC_ID):
    return gate.add(Rule(Action.PASS, operation, topic_id, phase, s3_action=action))


def test_without_a_rule_for_the_topic_everything_passes(gate, proxied):
    for operation in Operation:
        inject(gate, S3Action.RESET, operation, topic_id="another")
    proxied.put(LOG, [b"x" * 600_000], 600_000)
    assert proxied.get(LOG) == b"x" * 600_000
    proxied.delete(INDEXES)
    assert proxied.list() == [(LOG, 600_000)]


@pytest.mark.parametrize("action", FAILURES)
def test_a_failed_read_is_an_error_and_is_tried_once(gate, proxied, action):
    rule_id = inject(gate, action, Operation.READ_SEGMENT)
    with pytest.raises(StoreError) as caught:
        proxied.get(LOG)
    assert type(caught.value) is StoreError
    assert [(hit.topic_id, hit.start_offset) for hit in gate.hits(rule_id)] == [(TOPIC_ID, 7)]
    assert proxied.get(INDEXES) == b"index"
    gate.heal(rule_id)
    assert proxied.get(LOG) == b"old log"


@pytest.mark.parametrize("action", FAILURES)
@pytest.mark.parametrize(("phase", "left"), [(Phase.BEFORE, b"old log"), (Phase.AFTER, b"new!")])
def test_a_failed_write_lands_only_in_the_phase_after(gate, proxied, direct, action, phase, left):
    inject(gate, action, Operation.COPY, phase)
    with pytest.raises(StoreError):
        proxied.put(LOG, [b"new!"], 4)
    assert direct.get(LOG) == left


def test_a_reset_is_a_real_one(gate, proxied):
    inject(gate, S3Action.RESET, Operation.READ_INDEX)
    with pytest.raises(StoreError, match="reset by peer"):
        proxied.get(INDEXES)


def test_one_key_of_a_batch_fails_inside_a_200(minio, gate, direct):
    inject(gate, S3Action.FAIL_ONE_KEY, Operation.DELETE)
    bucket = minio.place
    with urllib3.PoolManager(retries=False) as pool:
        client = Minio(
            f"127.0.0.1:{minio.proxy.port}",
            access_key=bucket.access_key.revealed,
            secret_key=bucket.secret_key.revealed,
            secure=False,
            region=bucket.region,
            http_client=pool,
        )
        batch = [DeleteObject(bucket.key_prefix + key) for key in (INDEXES, LOG)]
        failed = [error.name for error in client.remove_objects(bucket.name, batch)]
    assert failed == [bucket.key_prefix + LOG]
    assert direct.list() == [(LOG, 7)]


def test_the_same_key_fails_when_deleted_singly(gate, proxied, direct):
    inject(gate, S3Action.FAIL_ONE_KEY, Operation.DELETE)
    proxied.delete(INDEXES)
    with pytest.raises(StoreError):
        proxied.delete(LOG)
    assert direct.list() == [(LOG, 7)]


def test_one_tap_enforces_each_rule():
    gate = Gate()
    call = StoreCall(Operation.COPY, Phase.BEFORE, TOPIC_ID, 0, "segment", 0, 9)
    plugin_rule = gate.add(Rule(Action.FAIL, Operation.COPY, TOPIC_ID))
    assert gate.decide_s3(call) is S3Action.PASS
    gate.heal(plugin_rule)
    s3_rule = inject(gate, S3Action.RESET, Operation.COPY)
    gate.add(Rule(Action.HOLD, Operation.COPY, TOPIC_ID))
    assert gate.decide(call).action is Action.HOLD
    assert gate.decide_s3(call) is S3Action.RESET
    assert len(gate.hits(s3_rule)) == len(gate.journal(TOPIC_ID)) == 1
