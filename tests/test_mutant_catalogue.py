"""What can be told of the mutants without running them. `tools/mutants.py` runs them."""

import ast
import json
import pkgutil
import re
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import tiercheck_suites
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck_reference import mutants
from tiercheck_reference.config import rules, topic
from tiercheck_reference.mutants.patching import Mutant
from tiercheck_reference.mutants.registry import all_mutants

each_mutant = pytest.mark.parametrize("mutant", all_mutants().values(), ids=all_mutants())


def requirements_with_a_check():
    """From the source, since the suites can be imported only under their own pytest plugin.

    A plugin's requirements have broken variants instead, in tests/certify. The reference has no
    share groups, so test_share_groups_soak.py shows those checks to fail.
    """
    return {
        argument.value
        for path in Path(tiercheck_suites.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "requirement"
        for argument in node.args
        if isinstance(argument, ast.Constant)
        and not argument.value.startswith(("RSM-", "RLMM-", "SHARE-"))
    }


@each_mutant
def test_a_mutant_is_described_and_names_one_to_three_requirements(mutant):
    assert mutant.description
    assert 1 <= len(set(mutant.breaks)) == len(mutant.breaks) <= 3
    assert set(mutant.breaks) <= set(load_catalogue().requirements)


def test_no_mutant_hides_another_of_the_same_name():
    found = pkgutil.iter_modules(mutants.__path__, f"{mutants.__name__}.")
    members = (member for each in found for member in vars(import_module(each.name)).values())
    names = Counter(member.name for member in members if isinstance(member, Mutant))
    assert [name for name, times in names.items() if times > 1] == []


def test_every_requirement_that_has_a_check_is_named_by_a_mutant():
    checked = requirements_with_a_check()
    assert "LSO-02" in checked  # or the search for checks is broken
    named = {requirement for mutant in all_mutants().values() for requirement in mutant.breaks}
    assert sorted(checked - named) == []


@each_mutant
def test_undo_restores_the_function(mutant):
    original = vars(mutant.owner)[mutant.attribute]
    undo = mutant.apply(on_call=lambda: None)
    try:
        assert vars(mutant.owner)[mutant.attribute] is not original
    finally:
        undo()
    assert vars(mutant.owner)[mutant.attribute] is original


def test_a_patch_and_its_undo_reach_modules_that_imported_the_function_by_name():
    original = topic.resolve_topic_config
    undo = all_mutants()["local-limit-turns-tiering-on"].apply(on_call=lambda: None)
    try:
        assert rules.resolve_topic_config is topic.resolve_topic_config is not original
    finally:
        undo()
    assert rules.resolve_topic_config is original


def test_every_requirement_that_has_a_check_was_seen_to_fail_on_a_mutant_that_names_it():
    rows = json.loads((Path(__file__).parents[1] / "reports/mutants.json").read_text())
    assert {row["mutant"] for row in rows} == set(all_mutants()), "run `make record`"
    failed = {
        requirement
        for row in rows
        for requirement in row["caught_by"]
        if requirement in all_mutants()[row["mutant"]].breaks
    }
    assert sorted(requirements_with_a_check() - failed) == []


def test_the_page_says_not_found_only_of_a_mutant_that_was_searched_for():
    root = Path(__file__).parents[1]
    page = (root / "docs/mutants.md").read_text(encoding="utf-8")
    outcomes = dict(re.findall(r"^\| `(.+?)` \|.*\| (.+) \|$", page, re.MULTILINE))
    for row in json.loads((root / "reports/mutants.json").read_text()):
        was_searched_for = "found_by" in row  # which every search writes, whatever it finds
        outcome = outcomes[row["mutant"]]
        assert (outcome != "not searched for") == was_searched_for, row["mutant"]
        is_missed = was_searched_for and not row["found_by"]
        assert outcome.startswith("not found") == is_missed, row["mutant"]
