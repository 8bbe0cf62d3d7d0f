"""The tool that measures mechanical mutations: its weaving, its sifting and one short run."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from mechanical import probes, records, weaving
from mechanical.outcomes import Ending, Outcome
from mechanical.sifting import Postponed, Progress, Sifter, Suite

ROOT = Path(__file__).parents[1]
SOURCE = """
def judge(low, value, high, calls):
    calls.append(value + 1)
    return low <= value < high, value is None
"""


def test_each_woven_mutation_acts_like_the_source_that_its_name_gives(monkeypatch):
    mutations = []
    woven = weaving.weave(SOURCE, "file.py", mutations)
    assert [each.kind for each in mutations].count(weaving.OFF_BY_ONE) == 3
    assert len(mutations) == 7

    def answers(source):
        namespace, calls = {"mutation_probes": probes}, []
        exec(source, namespace)
        return [namespace["judge"](1, value, 3, calls) for value in range(5)], calls

    assert answers(woven) == answers(SOURCE)
    for number, mutation in enumerate(mutations):
        flags = bytearray(3 * probes.MAX_MUTATIONS)
        flags[number] = 1
        monkeypatch.setattr(probes, "_flags", flags)
        sound, mutated = mutation.name.removeprefix("file.py judge: ").split(" => ")
        assert answers(woven) == answers(SOURCE.replace(sound, mutated)) != answers(SOURCE)


def sifted(endings, progress=None, runs=None, deadline_s=float("inf")):
    """`endings` gives, for each check, its ending with a given set of twenty mutations on."""

    def run(checks, switched_on):
        outcomes = []
        for check in checks:
            if runs is not None:
                runs.append(check)
            outcomes.append(Outcome(check, endings[check](switched_on), differed=set(range(20))))
            if outcomes[-1].ending is not Ending.PASS:
                break
        return outcomes

    progress, suite = progress or Progress(), Suite("fake", [list(endings)], run)
    Sifter(suite, range(20), ["file.py"] * 20, progress, lambda _: None, deadline_s).run()
    return {number: progress.verdict_on(number).ending for number in progress.findings}


def ends_with(ending, *needed):
    return lambda switched_on: ending if switched_on.issuperset(needed) else Ending.PASS


def passes(switched_on):
    return Ending.PASS


def test_only_the_mutation_that_fails_a_check_alone_is_caught():
    endings = {
        "passes": passes,
        "catches one": ends_with(Ending.FAIL, 13),
        "needs two together": ends_with(Ending.FAIL, 2, 17),
        "fails when sound": ends_with(Ending.FAIL),
        "gets no verdict": ends_with(Ending.INCONCLUSIVE, 5),
    }
    assert sifted(endings) == {13: Ending.FAIL, 5: Ending.INCONCLUSIVE}


def test_a_failure_that_does_not_come_again_catches_nothing():
    flaky = iter([Ending.FAIL])
    assert sifted({"flaky": lambda _: next(flaky, Ending.PASS)}) == {}


def test_a_fail_outweighs_an_earlier_error():
    endings = {"first": ends_with(Ending.ERROR, 4), "second": ends_with(Ending.FAIL, 4)}
    assert sifted(endings) == {4: Ending.FAIL}


def test_a_check_that_passes_runs_once_for_all_mutations_and_not_again_on_resuming():
    endings, progress, runs = {"first": passes, "second": passes}, Progress(), []
    with pytest.raises(Postponed):
        sifted(endings, progress, runs, deadline_s=0)
    sifted({"first": passes}, progress, runs)
    sifted(endings, progress, runs)
    assert runs == ["first", "second"]


def test_a_new_sample_shares_no_mutation_with_an_earlier_one():
    mutations = [SimpleNamespace(name=str(number)) for number in range(30)]
    first = records.draw(mutations, 1, 20, [])
    earlier = SimpleNamespace(rows=[SimpleNamespace(mutation=str(number)) for number in first])
    assert first == records.draw(mutations, 1, 20, []) != list(range(20))
    assert {*first, *records.draw(mutations, 2, 10, [earlier])} == set(range(30))


def test_no_mutation_that_a_check_has_noticed_is_labelled_harmless():
    rows = [row for sample in records.load(ROOT / "reports/mutations.json") for row in sample.rows]
    unnoticed = {row.mutation for row in rows if not row.by and not row.caught_later_by}
    assert sorted(records.harmless_reasons().keys() - unnoticed) == []


def test_a_short_run_tells_mutations_apart_and_leaves_the_source_alone(tmp_path):
    sources = sorted((ROOT / "reference/tiercheck_reference").glob("[lt][oi]*/**/*.py"))
    before = [path.read_bytes() for path in sources]
    options = ["--count=16", "--suites=properties", "--scenarios=1", f"--work={tmp_path}"]
    results = tmp_path / "results.json"
    command = [sys.executable, ROOT / "tools/mutations.py", "measure", f"--results={results}"]
    subprocess.run([*command, *options], check=True, capture_output=True)
    (sample,) = json.loads(results.read_text())
    found = {row["result"] for row in sample["rows"]}
    assert len(sample["rows"]) == 16
    assert sample["not_passing_when_sound"] == []
    assert found & {Ending.FAIL, Ending.NOT_READY}
    assert found & {records.SURVIVED, records.NEVER_DIFFERED, records.NEVER_REACHED}
    assert [path.read_bytes() for path in sources] == before
