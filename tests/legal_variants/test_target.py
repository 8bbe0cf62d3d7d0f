"""Choosing variants, and what the harness is told about them."""

import tomllib

import pytest

import variants as tool
from tiercheck.errors import UsageError
from tiercheck.runner.target_choice import shipped_files
from tiercheck.targets.base import find_target
from tiercheck_reference.api.dispatch import ROUTES
from tiercheck_reference.log.log import Log
from tiercheck_reference.variants.registry import BASELINE, all_variants, combination, proof_line
from tiercheck_reference.variants.target import has_run, target_table

each_variant = pytest.mark.parametrize("variant", all_variants().values(), ids=all_variants())


@each_variant
def test_a_variant_says_why_it_is_legal_and_claims_none_of_kafkas_design(variant):
    target = find_target(f"variant:{variant.name}")
    assert variant.trait.endswith(".")
    assert variant.why_legal.endswith(".")
    assert (target.name, target.version) == ("variant", variant.name)
    assert target.claimed_areas(frozenset()) == frozenset()
    assert target.known_issues() + target.inherited_issues() == ()


@each_variant
def test_undo_restores_the_broker(variant):
    before = dict(ROUTES), dict(vars(Log))
    variant.apply(on_call=lambda: None)()
    assert before == (ROUTES, dict(vars(Log)))


def test_a_combination_is_read_whatever_its_order_case_and_spaces():
    assert find_target("variant: Throttles + rolls_late+plain").version == "rolls-late+throttles"


@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        ("variant", {}, "name a variant"),
        ("variant:rolls-late+", {}, "name a variant"),
        ("variant:roll-late", {}, "rolls-late"),
        ("variant:rolls-late+no-local-tier", {}, "both decide when a segment rolls"),
        ("variant:redpanda+automq", {}, "do not go together"),
        ("variant:plain", {"mutant": "nonesuch"}, "unknown mutant"),
        ("variant:plain", {"store": "hdfs"}, "cannot use the store hdfs"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(spec, options, cause):
    with pytest.raises(UsageError, match=cause):
        find_target(spec, **options)


@pytest.mark.parametrize("name", ["redpanda", "automq"])
def test_a_stand_in_gets_the_shipped_file_with_only_its_start_replaced(name):
    shipped = tomllib.loads(shipped_files()[name].read_text())
    table = target_table(combination(name))
    differing = {key for key in shipped | table if shipped.get(key) != table.get(key)}
    assert differing <= {"format", "container", "files", "properties"}


def test_a_patch_has_run_only_if_a_log_names_just_that_one(tmp_path):
    (tmp_path / "broker.log").write_text(proof_line("rolls-late") + "\n")
    assert [has_run(name, tmp_path) for name in ("rolls-late", "rolls")] == [True, False]


def test_a_pass_that_the_baseline_lacks_makes_up_for_none_that_is_lost():
    baseline = {"verdicts": {"pass": ["A", "B"]}}
    row = {"verdicts": {"pass": ["A", "C", "D"]}, "problems": []}
    assert tool.kept_share(row, baseline) == 0.5
    assert not tool.is_green(row, baseline)


def test_the_combinations_go_together_and_cover_every_variant_but_the_products():
    covered = [
        each for parts in tool.COMBINATIONS.values() for each in combination("+".join(parts))
    ]
    left = [each for each in all_variants().values() if each not in covered]
    assert [each.name for each in left if not each.shipped_file] == []


def test_no_false_alarm_is_on_record_and_the_page_is_current():
    rows = tool.load()
    assert BASELINE in rows
    assert [problem for row in rows.values() for problem in row["problems"]] == []
    assert tool.PAGE.read_text() == tool.page(rows), "run `make record`"
