"""One defect is reported once, under its own requirement, and what it blocks names it."""

import pytest
from msgspec.structs import replace

from runner.support import Project
from tiercheck.report.verdicts import exit_code

CONFTEST = """
    from tiercheck.catalogue.model import KnownIssue
    from tiercheck.targets import base

    base.known_issues_of = lambda name: [
        KnownIssue(
            id="listed", requirement="LOG-11", versions=">=0", kind="gap", fields={"size": 1},
            symptom="a gap", cause="a bug", check="test_elsewhere",
        )
    ]
"""

# A check gives the sound broker a defect by tampering with what its own process sends or receives.
CHECKS = """
    from tiercheck.kafka import probe, transport
    from tiercheck.wire import messages
    check = requirement("OFF-01")

    def hang_up_on(api, monkeypatch):
        send = transport.TcpTransport.send

        def garbling(self, node, frame):
            is_hit = messages.read_request_prefix(frame).api_key == api.key
            return send(self, node, b"\\x7f" + frame[1:] if is_hit else frame)

        monkeypatch.setattr(transport.TcpTransport, "send", garbling)

    @check
    @pytest.mark.parametrize("serial", range(2))
    def test_hang_up(cluster, monkeypatch, serial):
        hang_up_on(messages.DELETE_RECORDS, monkeypatch)
        cluster.plain_log().trim(0)

    @check
    def test_hang_up_on_a_write(cluster, monkeypatch):
        hang_up_on(messages.PRODUCE, monkeypatch)
        batch = build_batch([Record(0, cluster.now_ms(), b"key", b"value")])
        cluster.probe.produce(cluster.plain_log().name, batch)

    @check
    def test_hang_up_during_a_fault(cluster, monkeypatch):
        hang_up_on(messages.DESCRIBE_CONFIGS, monkeypatch)
        log = cluster.tiered_log()
        cluster.faults.fail(Operation.COPY, log.topic)
        log.topic.settings()

    @check
    def test_hang_up_in_the_clean_up(monkeypatch, cluster):
        hang_up_on(messages.DELETE_TOPICS, monkeypatch)
        cluster.plain_log()
        cluster.wait.witness("it ran")

    def move_log_start(cluster, to):
        log = cluster.compacted_log({"cleanup.policy": "compact,delete"})
        for key in "aab":
            log.write(put(key, "value"))
        log.trim(to)
        return log

    @check
    def test_log_start_passes_a_superseded_record(cluster):
        move_log_start(cluster, 1).read(0)

    @check
    def test_log_start_passes_a_consumer(cluster):
        with move_log_start(cluster, 1).consumer(0) as consumer:
            consumer.read_to(3)

    @check
    def test_log_start_passes_a_latest_value(cluster):
        move_log_start(cluster, 2).read(0)

    def understate_log_end(monkeypatch, is_hit=lambda partition: True):
        ask = probe.Probe.list_offset

        def low(self, partition, query, *isolation):
            answer = ask(self, partition, query, *isolation)
            is_low = query == -1 and answer.offset > 0 and is_hit(partition)
            return answer._replace(offset=answer.offset - is_low)

        monkeypatch.setattr(probe.Probe, "list_offset", low)

    @check
    def test_scan_with_a_low_log_end(cluster, monkeypatch):
        understate_log_end(monkeypatch)
        log = cluster.plain_log()
        expect_records("a scan", *reversed([log.write(*log.entries()), log.read()]))
        cluster.wait.witness("it ran")

    @check
    def test_read_up_to_a_low_log_end(cluster, monkeypatch):
        understate_log_end(monkeypatch)
        log = cluster.plain_log()
        written = log.write(*log.entries())
        expect_records("a scan", list(log.scan(0, log.log_end())), written)

    @check
    def test_low_log_end_of_one_topic(cluster, monkeypatch):
        log = cluster.plain_log()
        understate_log_end(monkeypatch, lambda partition: partition == log.name)
        log.write(*log.entries())
        log.read()
        cluster.wait.witness("it ran")

    @check
    @pytest.mark.parametrize("topics", ["all", "one"])
    def test_lost_headers(cluster, monkeypatch, topics):
        log = cluster.compacted_log()
        written = log.write(*log.entries())
        decode = Batch.records

        def without_headers(batch):
            records = decode(batch)
            is_hit = topics == "all" or records == written
            return [record._replace(headers=()) for record in records] if is_hit else records

        monkeypatch.setattr(Batch, "records", without_headers)
        log.expect_ledger()

    @requirement("OFF-02")
    def test_behind_a_known_issue(cluster):
        with attributed_to("LOG-11"):
            raise broken("gap", expected="none", observed="one", size=1)

    @check
    def test_misspelt_requirement(cluster):
        with attributed_to("LOG-999"):
            raise broken("gap", expected="none", observed="one")

    @requirement("OFF-05")
    def test_sound(wait):
        wait.witness("it ran")
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("first_causes")) as project:
        project.write("conftest.py", CONFTEST)
        project.write_checks(CHECKS)
        command = project.run_checks()
        assert command.finish() == 1, command.output
        return project.report()


def result_of(report, requirement):
    return next(result for result in report.results if result.requirement == requirement)


@pytest.mark.parametrize(
    ("name", "verdict", "summary"),
    [
        ("test_hang_up[0]", "inconclusive", "blocked by a breach of LOG-01"),
        ("test_hang_up[1]", "inconclusive", "blocked by a breach of LOG-01"),
        ("test_hang_up_on_a_write", "inconclusive", "blocked by a breach of LOG-01"),
        ("test_hang_up_during_a_fault", "inconclusive", "DescribeConfigs v4 got no reply"),
        ("test_hang_up_in_the_clean_up", "pass", ""),
        ("test_log_start_passes_a_superseded_record", "inconclusive", "breach of OFF-03"),
        ("test_log_start_passes_a_consumer", "inconclusive", "breach of OFF-03"),
        ("test_log_start_passes_a_latest_value", "fail", "unreadable-offset"),
        ("test_scan_with_a_low_log_end", "pass", ""),
        ("test_read_up_to_a_low_log_end", "inconclusive", "breach of LOG-06"),
        ("test_low_log_end_of_one_topic", "fail", "wrong-offset-answer"),
        ("test_lost_headers[all]", "inconclusive", "breach of LOG-03"),
        ("test_lost_headers[one]", "fail", "changed-record"),
        ("test_misspelt_requirement", "error", "LOG-999"),
    ],
)
def test_the_verdict_of_the_check_that_met_a_defect(report, name, verdict, summary):
    (check,) = (each for each in result_of(report, "OFF-01").checks if each.check == name)
    assert (check.verdict, summary in check.summary) == (verdict, True), check


@pytest.mark.parametrize("requirement", ["OFF-03", "LOG-03", "LOG-06"])
def test_a_defect_fails_its_own_requirement_once(report, requirement):
    result = result_of(report, requirement)
    assert [check.verdict for check in result.checks] == ["fail"]
    assert "--only OFF-01" in result.repeat  # which has the check that shows it


def test_each_unanswered_request_is_named_once(report):
    violations = [v for check in result_of(report, "LOG-01").checks for v in check.violations]
    assert [violation.expected for violation in violations] == [
        "an answer to DeleteRecords v2 (offset 0)",
        "an answer to DeleteTopics v5",
        "an answer to Produce v9",
    ]


def test_a_check_behind_a_known_issue_earns_nothing_and_breaks_nothing(report):
    blocked = result_of(report, "OFF-02")
    assert blocked.verdict == "not-run"
    assert "blocked by a known breach of LOG-11 (listed)" in blocked.summary
    listed = replace(report, results=(blocked, result_of(report, "OFF-05")))
    assert (exit_code(listed), exit_code(replace(listed, allow_not_run=True))) == (3, 0)
