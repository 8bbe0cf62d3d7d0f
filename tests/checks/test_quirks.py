"""A workaround for Kafka applies to the releases that need it, and to no other broker."""

import io
import re
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import msgspec
import pytest
from msgspec.structs import replace
from rich.console import Console

from report.samples import report_of
from tiercheck.kafka.cluster_handle import ClusterHandle
from tiercheck.kafka.probe import Probe
from tiercheck.kafka.quirks import Quirk, quirks_of
from tiercheck.kafka.session import TopicPartition
from tiercheck.report.model import QuirkInfo
from tiercheck.report.views.junit import render_junit
from tiercheck.report.views.page import render_page
from tiercheck.report.views.summary import render_summary
from tiercheck.report.views.terminal import print_report
from tiercheck.scenarios.allowance import allowed_steps_for
from tiercheck.scenarios.strategies import Opening
from tiercheck.tiering.cold_reads import proven_local_start
from tiercheck.wire.codes import Isolation
from tiercheck_reference.targets.sim.simulation import HANDLE

PARTITION = TopicPartition("t", 0)
OF_EVERY_RELEASE = {Quirk.LATE_EVICTION, Quirk.MISSED_MARKERS, Quirk.KNOWN_EDGES}


def handle_like(release):
    handle = replace(HANDLE, dialect=replace(HANDLE.dialect, kafka_release=release))
    return msgspec.json.decode(msgspec.json.encode(handle), type=ClusterHandle)


@pytest.mark.parametrize(
    ("release", "quirks"),
    [
        (None, set()),
        ("4.4.0", OF_EVERY_RELEASE),
        ("3.10.0", OF_EVERY_RELEASE),
        ("3.9.0", OF_EVERY_RELEASE),
        ("3.8.1", {*OF_EVERY_RELEASE, Quirk.ONE_REMOTE_TASK}),
        ("3.6.2", set(Quirk) - {Quirk.STALE_CHECKPOINT, Quirk.UPLOADS_IN_METADATA_TOPIC}),
    ],
)
def test_a_broker_has_the_quirks_of_the_release_that_it_names(release, quirks):
    assert handle_like(release).dialect.quirks == quirks


def test_our_own_oldest_kafka_has_every_quirk():
    assert quirks_of("3.6.2", is_our_set_up=True) == set(Quirk)


@pytest.mark.parametrize("quirk", Quirk)
def test_a_reason_is_one_sentence_that_ends_with_its_ticket(quirk):
    assert re.fullmatch(r"[A-Z](?!.*\. ).* \((KAFKA-\d+|KIP-\d+|no ticket).*\)\.", quirk.reason)


@pytest.mark.parametrize(("release", "is_drawn"), [(None, True), ("4.4.0", False)])
def test_only_kafka_is_spared_an_instant_delete_horizon_on_three_nodes(release, is_drawn):
    run = {"is_simulated": False, "is_long": True, "follows_kafka": True}
    allowed_steps = allowed_steps_for(handle_like(release), Opening({}, [], nodes=3), **run)
    assert allowed_steps.instant_horizons is is_drawn


@pytest.mark.parametrize(
    ("release", "local_start", "waits"), [(None, 5, 0), ("4.4.0", 4, 0), ("4.4.0", 5, 1)]
)
def test_only_kafkas_lock_is_waited_for_and_only_after_the_eviction(release, local_start, waits):
    locked = []
    probe = SimpleNamespace(quirks=quirks_of(release), wait_for_log_lock=locked.append)
    assert proven_local_start(probe, PARTITION, lambda: local_start, at_least=5) == local_start
    assert locked == [PARTITION] * waits


@pytest.mark.parametrize(
    ("release", "isolation", "asked_ms", "sent_ms"),
    [
        (None, Isolation.READ_COMMITTED, 0, 500),
        ("3.8.0", Isolation.READ_COMMITTED, 0, 500),
        ("3.7.1", Isolation.READ_UNCOMMITTED, 0, 1000),
        ("3.7.1", Isolation.READ_COMMITTED, 0, 3000),
        ("3.7.1", Isolation.READ_COMMITTED, 20, 20),
    ],
)
def test_a_fetch_offers_a_longer_wait_only_where_it_must(release, isolation, asked_ms, sent_ms):
    session = MagicMock(version_of=lambda api: api.request.max_version)
    probe = Probe(session, 1, quirks_of(release))
    probe.fetch({PARTITION: 0}, isolation=isolation, max_wait_ms=asked_ms)
    assert session.frequent_request.call_args.args[-1] == sent_ms


def test_every_view_of_a_report_shows_the_targets_quirks():
    plain, quirk = report_of(), QuirkInfo("slow-start", "It takes long to start.")
    report = replace(plain, target=replace(plain.target, quirks=(quirk,)))

    def terminal(report):
        print_report(report, Console(file=(output := io.StringIO()), width=200), None)
        return output.getvalue()

    for view in (terminal, render_page, render_summary, render_junit):
        assert quirk.name in view(report)
        assert "quirk" not in view(plain).lower()
    assert quirk.reason in terminal(report)
    assert quirk.reason in render_page(report)


def test_the_manual_lists_every_quirk_with_the_release_that_ends_it():
    manual = (Path(__file__).parents[2] / "docs/writing-checks.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| (?:All|Before ([\d.]+))\b", manual, re.MULTILINE)
    assert dict(rows) == {quirk: quirk.ends_with_release for quirk in Quirk}
