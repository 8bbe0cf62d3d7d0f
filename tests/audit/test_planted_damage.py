"""Each kind of damage is found on a real cluster, by topic and offsets, and nothing else is."""

import json
import os
import subprocess
import tomllib
from urllib.parse import urlsplit

import pytest
from minio import MinioAdmin
from minio.credentials import StaticProvider

from audit.running_cluster import running_cluster, spans
from runner.support import TIERCHECK
from tiercheck.api import Operation
from tiercheck.errors import UsageError

CLUSTERS = [
    pytest.param(("kafka", "dir"), marks=pytest.mark.xdist_group("audit-dir")),
    pytest.param(("kafka", "minio"), marks=pytest.mark.xdist_group("audit-minio")),
    *(
        pytest.param(("reference", store), marks=pytest.mark.soak)
        for store in ("dir", "azure", "gcs", "hdfs")
    ),
]


@pytest.fixture(scope="module", params=CLUSTERS, ids="-".join)
def running(request, tmp_path_factory):
    with (
        running_cluster(tmp_path_factory.mktemp("audit"), *request.param) as found,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in found.variables.items():
            patch.setenv(name, value)
        yield found


def remote_log(running, segments=3):
    log = running.cluster.tiered_log()
    log.wait_until_only_remote(log.fill(segments)[-1].last_offset)
    starts = [int(keys["log"].rpartition("/")[2][:20]) for keys in running.keys(log)]
    return log, starts


def test_lost_damaged_and_stray_objects_are_told_by_the_command(running, tmp_path):
    (sound, _), (log, starts) = remote_log(running), remote_log(running, 4)
    keys, store, topic = running.keys(log), running.store, log.topic.name
    for key in keys[0].values():
        store.delete(key)
    content = bytearray(store.get(keys[2]["log"]))
    content[-1] ^= 1
    store.put(keys[2]["log"], [bytes(content)], len(content))
    stray = f"{keys[1]['log'].rpartition('/')[0]}/{900:020}-{'A' * 22}.log"
    store.put(stray, [b"stray"], 5)
    before = store.list(stray[:-60])

    assert spans(running.audit(sound, deep=True)[0]) == []
    expected = [("missing-object", topic, 0, starts[1] - 1), ("orphan-object", topic, 900, None)]
    audit, orphans = running.audit(log)
    assert (spans(audit), audit.unchecked) == (expected, [])
    assert [key.endswith(stray) for key in orphans] == [True]
    assert audit.findings[1].size_bytes == 5
    damaged = ("damaged-object", topic, starts[2], starts[3] - 1)
    assert spans(running.audit(log, deep=True)[0]) == [expected[0], damaged, expected[1]]
    assert store.list(stray[:-60]) == before

    command = [TIERCHECK, "audit", "--target", running.file, "--json", "--out", tmp_path]
    clean = subprocess.run(
        [*command, "--topic", sound.topic.name], capture_output=True, check=False
    )
    document = json.loads(clean.stdout)
    assert (clean.returncode, document["format"], document["findings"]) == (0, 1, [])
    assert document["checked"]["objects"] > document["checked"]["segments"] >= 3
    written = b"".join(path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    assert not any(os.fsencode(v) in written + clean.stderr for v in running.variables.values())


@pytest.mark.parametrize("running", CLUSTERS[1:2], ids="-".join, indirect=True)
def test_the_listed_s3_permissions_are_enough_and_a_lacking_one_is_named(running, monkeypatch):
    log, starts = remote_log(running)
    running.store.delete(running.keys(log)[0]["log"])
    lost = [("missing-object", log.topic.name, 0, starts[1] - 1)]
    admin = MinioAdmin(
        endpoint=urlsplit(tomllib.loads(running.file.read_text())["store"]["endpoint"]).netloc,
        credentials=StaticProvider(*running.variables.values()),
        secure=False,
    )

    def audit_as(user, *actions, deep):
        allowed = {"Effect": "Allow", "Action": actions, "Resource": ["arn:aws:s3:::*"]}
        admin.user_add(user, f"secret-of-{user}")
        admin.policy_add(user, policy={"Version": "2012-10-17", "Statement": [allowed]})
        admin.policy_set(user, user=user)
        monkeypatch.setenv("AUDIT_ACCESS_KEY", user)
        monkeypatch.setenv("AUDIT_SECRET_KEY", f"secret-of-{user}")
        audit, _ = running.audit(log, deep=deep)
        return spans(audit), " ".join(each.why for each in audit.unchecked)

    assert audit_as("reader", "s3:ListBucket", "s3:GetObject", deep=True) == (lost, "")
    assert audit_as("lister", "s3:ListBucket", deep=False) == (lost, "")
    found, why = audit_as("deep-lister", "s3:ListBucket", deep=True)
    assert (found, "s3:GetObject" in why) == (lost, True), why
    found, why = audit_as("getter", "s3:GetObject", deep=False)
    assert (found, "s3:ListBucket" in why) == ([], True), why


def test_a_lost_index_and_a_cut_log_are_found(running):
    log, starts = remote_log(running)
    keys, store = running.keys(log), running.store
    store.delete(keys[0].get("indexes") or keys[0]["index"])
    store.put(keys[1]["log"], [store.get(keys[1]["log"], 0, 100)], 100)
    assert spans(running.audit(log, deep=True)[0]) == [
        ("missing-object", log.topic.name, 0, starts[1] - 1),
        ("damaged-object", log.topic.name, starts[1], starts[2] - 1),
    ]


@pytest.mark.parametrize("fault", ["fail", "hold"])
def test_an_upload_that_never_ends_is_one_finding_until_it_does(running, fault):
    cluster, log = running.cluster, running.cluster.tiered_log()
    injected = getattr(cluster.faults, fault)(Operation.COPY, log.topic)
    first, last = log.fill(2)
    injected.wait_until_hit()
    assert spans(running.audit(log)[0]) == [
        ("stalled-upload", log.topic.name, 0, first.last_offset)
    ]
    injected.heal()
    log.wait_until_uploaded(last.last_offset)
    assert spans(running.audit(log, patience_s=30)[0]) == []


def test_a_deletion_that_fails_is_stuck_and_a_deleted_topics_objects_are_orphans(running):
    cluster, (log, starts) = running.cluster, remote_log(running)
    fault = cluster.faults.fail(Operation.DELETE, log.topic)
    log.trim(starts[1])
    fault.wait_until_hit()
    assert spans(running.audit(log)[0]) == [("stuck-deletion", log.topic.name, 0, starts[1] - 1)]
    keys = [key for each in running.keys(log) for key in each.values()]
    log.topic.delete()
    audit, orphans = running.audit(log)
    assert {each[:2] for each in spans(audit)} == {("orphan-object", log.topic.name)}
    assert [each.first_offset for each in audit.findings] == starts
    assert len(orphans) == len(keys)
    fault.heal()


def test_a_prefix_that_misses_the_objects_is_a_mistake_and_no_loss(running, tmp_path):
    text, (log, _) = running.file.read_text(), remote_log(running, 1)
    if "prefix" in text:
        text, remedy = text.replace('"tiered/"', '""'), 'end store.prefix with "tiered/"'
    else:
        layouts = sorted(
            ("three-object", "local-tiered-storage"), key=lambda name: name not in text
        )
        text, remedy = (
            text.replace(f'"{layouts[0]}"', f'"{layouts[1]}"'),
            f'layout = "{layouts[0]}"',
        )
    (file := tmp_path / "wrong.toml").write_text(text)
    with pytest.raises(UsageError, match=remedy):
        running._replace(file=file).audit(log)
