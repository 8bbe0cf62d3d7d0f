import json
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from report.samples import (
    ISSUE,
    KAFKA,
    LEFT_OUT_MUST,
    MUST,
    OTHER_MUST,
    SHOULD,
    check,
    report,
    report_of,
)
from tiercheck.catalogue.model import Level
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.cli.main import main
from tiercheck.errors import UsageError
from tiercheck.report.folder import prepare_folder, read_report, write_report
from tiercheck.report.merging import merge, parts_of
from tiercheck.report.model import (
    DealtCheck,
    DealtRequirement,
    MutantInfo,
    NotSelected,
    Shard,
    Share,
    Timeline,
)
from tiercheck.report.verdicts import combine, conclusion, exit_code, headline, mutant_caught
from tiercheck.report.views.outline import sections

PLAN = (
    DealtRequirement(MUST, (DealtCheck("test_fixed", 2), DealtCheck("test_property", 1))),
    DealtRequirement(SHOULD, (DealtCheck(ISSUE.check, 1),)),
)
FIXED, PROPERTY = check("pass", name="test_fixed"), check("pass", name="test_property")
KNOWN = check("known", name=ISSUE.check, requirement=SHOULD, known_issues=(ISSUE.id,))
MENDED = replace(KNOWN, verdict=FIXED.verdict, known_issues=())


def shard(index, *checks, count=2, plan=PLAN, repeat="", **rest):
    catalogue = load_catalogue()
    own = {name: [c for c in checks if c.requirement == name] for name in catalogue.requirements}
    results = [combine(catalogue.find(name), found, repeat) for name, found in own.items() if found]
    absent = [NotSelected(n, Level.MUST, "") for n in (MUST, OTHER_MUST, SHOULD) if not own[n]]
    share = Share(Shard(index, count), plan, tuple(own), (ISSUE.id,))
    return report_of(*results, share=share, not_selected=(*absent, LEFT_OUT_MUST), **rest)


FIRST = shard(1, PROPERTY, KNOWN, known_issues=(ISSUE,))
SECOND = shard(2, FIXED, PROPERTY)


def merged(*reports):
    return merge(
        parts_of([(name, each) for name, each in zip("abcd", reports, strict=False)]), Path()
    )


def verdicts(run):
    return {result.requirement: result.verdict for result in run.results}


def test_shards_in_any_order_make_one_whole_run():
    whole = merged(SECOND, FIRST)
    assert whole == merged(FIRST, SECOND)
    assert verdicts(whole) == {MUST: "pass", SHOULD: "known"}
    assert [each.check for each in whole.results[0].checks] == ["test_fixed", "test_property"]
    assert [entry.requirement for entry in whole.not_selected] == [OTHER_MUST, "LSO-05"]
    assert (whole.known_issues, whole.share, whole.merged_shards) == ((ISSUE,), None, 2)


@pytest.mark.parametrize(
    ("first", "further", "verdict"),
    [
        ("pass", "inconclusive", "pass"),
        ("inconclusive", "pass", "inconclusive"),
        ("pass", "fail", "fail"),
        ("pass", "known", "known"),
        ("pass", "error", "error"),
        ("fail", "pass", "fail"),
    ],
)
def test_further_scenarios_can_only_count_against_a_property(first, further, verdict):
    one, two = (check(each, name="test_property", summary=each) for each in (first, further))
    result = merged(shard(1, one, KNOWN), shard(2, FIXED, two)).results[0]
    assert (result.verdict, result.checks[1].verdict) == (verdict, first)
    assert bool(result.checks[1].notes) == (further == "inconclusive")


@pytest.mark.parametrize("requirement", [SHOULD, OTHER_MUST], ids=["elsewhere", "not selected"])
def test_a_find_counts_against_its_requirement(requirement):
    find = check("fail", name="test_property", requirement=requirement, summary="found")
    whole = merged(FIRST, shard(2, FIXED, PROPERTY, find))
    assert [(r.requirement, r.summary) for r in whole.results if r.verdict == "fail"] == [
        (requirement, "found")
    ]
    assert requirement not in [entry.requirement for entry in whole.not_selected]


def test_what_any_shard_saw_holds_for_the_whole():
    def target(patch_ran):
        return replace(KAFKA, mutant=MutantInfo("m", "", (MUST,), patch_ran))

    stale = {"known_issues": (ISSUE,), "stale_known_issues": (ISSUE.id,)}
    whole = merged(
        shard(1, PROPERTY, MENDED, target=target(False), seconds=3, **stale),
        shard(
            2, check("fail", name="test_fixed"), target=target(True), interrupted=True, seconds=5
        ),
    )
    assert (whole.stale_known_issues, whole.interrupted, whole.seconds) == ((ISSUE.id,), True, 5)
    assert mutant_caught(whole)


def test_an_inherited_issue_that_another_check_met_is_no_more_stale_than_in_one_run():
    find = replace(KNOWN, check="test_property")
    whole = merged(shard(1, PROPERTY, MENDED, find, known_issues=(ISSUE,)), SECOND)
    assert (whole.known_issues, whole.stale_known_issues, exit_code(whole)) == ((ISSUE,), (), 0)


def test_only_checks_that_no_shard_selected_are_said_to_be_missing():
    plan = (PLAN[0], replace(PLAN[1], deselected=2))
    whole = merged(shard(1, PROPERTY, KNOWN, plan=plan), shard(2, FIXED, PROPERTY, plan=plan))
    assert [r.summary for r in whole.results] == [
        "it ended",
        "1 of 3 checks ran; it ended",
    ]


def test_one_shard_never_conforms_and_may_be_dealt_nothing():
    alone = replace(shard(1, FIXED, count=1), not_selected=())
    assert "conforms" in conclusion(replace(alone, share=None))
    assert "conforms" not in conclusion(alone)
    assert (headline(alone), sections(alone)[0].standing) == ("No failure in shard 1/1", "partial")
    assert (exit_code(shard(2)), exit_code(shard(2, plan=()))) == (0, 3)


def with_share(run, **changes):
    return replace(run, share=replace(run.share, **changes))


@pytest.mark.parametrize(
    ("others", "refusal"),
    [
        ([], "missing 1 shard: 2/2"),
        ([FIRST], "shard 1/2 is given more than once: a, b; missing 1 shard: 2/2"),
        ([SECOND, SECOND], "shard 2/2 is given more than once: b, c$"),
        ([report({MUST: "pass"})], "b is a whole run, not a shard"),
        (
            [shard(2, count=3)],
            "a and b are not shards of one run: the number of shards is 2 in one and 3",
        ),
        ([replace(SECOND, seed=8)], "the seed is 7 in one and 8 in the other"),
        ([replace(SECOND, profile="full")], "the profile is 'quick' in one and 'full'"),
        ([replace(SECOND, catalogue_digest="x")], "the catalogue is"),
        ([replace(SECOND, harness_version="x")], "the version of tiercheck is"),
        ([replace(SECOND, allow_not_run=True)], "--allow-not-run"),
        ([replace(SECOND, target=replace(KAFKA, name="x"))], "the target is 'kafka'"),
        ([replace(SECOND, target=replace(KAFKA, version="4.0.1"))], "version is '4.4.0'"),
        ([replace(SECOND, target=replace(KAFKA, store="minio"))], "the store is"),
        ([replace(SECOND, target=replace(KAFKA, plugin="x"))], "the plugin is"),
        ([replace(SECOND, target=replace(KAFKA, mutant=MutantInfo("m", "", ())))], "the mutant is"),
        ([replace(SECOND, target=replace(KAFKA, capabilities=("x",)))], "only b has x"),
        ([with_share(SECOND, known_issues=())], "of the known issues, only a has max-timestamp"),
        ([with_share(SECOND, duration_s=5)], "--duration"),
        ([with_share(SECOND, rate_cap_per_s=500)], "--rate"),
        ([with_share(SECOND, plan=PLAN[:1])], "of the selection, only a has test_max_timestamp"),
        ([with_share(SECOND, plan=PLAN[::-1])], "they dealt the checks differently"),
        ([shard(2, plan=(), interrupted=True)], "b ended before it had its checks; run shard 2/2"),
        ([shard(2, PROPERTY)], "shard 2 has no result for its check test_fixed"),
    ],
)
def test_what_is_not_each_shard_of_one_run_is_refused_by_name(others, refusal):
    with pytest.raises(UsageError, match=refusal):
        merged(FIRST, *others)


HISTORY, SCENARIO = "evidence/p.history.json", "evidence/p.scenario.json"


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed = check("fail", name="test_property", evidence=(SCENARIO, HISTORY))
    repeat = f"tiercheck replay '/on another/machine/{SCENARIO}' --target kafka"
    second = shard(2, FIXED, failed, repeat=repeat, timelines={HISTORY: Timeline(())})
    for name, run in {"one": FIRST, "two": second}.items():
        prepare_folder(folder := tmp_path / name)
        for file in (HISTORY, SCENARIO):
            (folder / file).write_text(name)
        (folder / "allure-results").mkdir()
        result = {"name": f"{MUST} test_property", "historyId": "h", "status": "x", "labels": []}
        (folder / f"allure-results/{name}-result.json").write_text(json.dumps(result))
        write_report(run, folder)
    return tmp_path


def test_the_merged_folder_has_each_shards_evidence_and_replays_from_it(folders, capsys):
    (folders / "two/evidence/link").symlink_to(folders / "one/report.json")
    assert main(["merge", "one", "two/report.json", "--out", "my run"]) == 1
    assert capsys.readouterr().err == ""
    whole = read_report(folders / "my run")
    assert shlex.split(whole.results[0].repeat)[2] == "my run/evidence/shard-2/p.scenario.json"
    named = [*whole.results[0].checks[-1].evidence, *whole.timelines]
    assert [(folders / "my run" / name).read_text() for name in named] == ["two"] * 3
    assert not (folders / "my run/evidence/shard-2/link").exists()
    allure = [json.loads(p.read_text()) for p in sorted(folders.glob("my run/allure-results/*"))]
    assert [each["name"] for each in allure] == [
        "OFF-01 test_property",
        "OFF-01 test_property (shard 2)",
    ]
    assert allure[0]["historyId"] != allure[1]["historyId"]


def test_evidence_that_was_left_behind_is_a_warning(folders, capsys):
    (folders / "two/report.json").rename(folders / "two.json")
    assert main(["merge", "one", "two.json", "--out", "."]) == 1
    assert "two.json lacks 2 files of its evidence" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "refusal"),
    [
        (["one", "two", "--out", "two/"], "would replace the shard two"),
        (["one", "--out", "two"], "missing"),
    ],
)
def test_a_refusal_changes_nothing(folders, capsys, arguments, refusal):
    before = {path: path.read_bytes() for path in folders.rglob("*") if path.is_file()}
    assert main(["merge", *arguments]) == 2
    assert refusal in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folders.rglob("*") if path.is_file()} == before
