"""A case that does not arise on a target leaves the verdict to the requirement's other checks."""

import pytest

from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, Dialect
from tiercheck.outcomes import NotApplicable, NotRun, Unsupported
from tiercheck.runner.handle import RunHandle
from tiercheck.runner.planning.applicability import require_runnable
from tiercheck.runner.planning.cases import require_case_to_exist
from tiercheck.runner.planning.doubted_queries import without_doubted_queries
from tiercheck.runner.planning.marks import Declaration
from tiercheck.waiting.deadlines import Deadlines

COMPACTION, TRANSACTIONS = Capability.COMPACTION, Capability.TRANSACTIONS
CASE = Declaration("CMP-01", (COMPACTION, TRANSACTIONS), False, None, case_needs=(TRANSACTIONS,))


def outcome(declared, *capabilities, design_areas=None, withheld=()):
    cluster = ClusterHandle(
        "name",
        "127.0.0.1:1",
        Dialect(Deadlines(1, 1)),
        capabilities=frozenset(capabilities),
        withheld=dict.fromkeys(withheld, "it is forbidden"),
    )
    run = RunHandle(cluster, 1, None, None, design_areas, (), "")
    try:
        require_case_to_exist(run, declared)
        require_runnable(run, declared)
    except (NotApplicable, NotRun, Unsupported) as lack:
        return type(lack)
    return None


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [((COMPACTION, TRANSACTIONS), None), ((COMPACTION,), NotApplicable), ((), Unsupported)],
)
def test_only_the_lack_of_the_cases_own_feature_is_excused(capabilities, expected):
    assert outcome(CASE, *capabilities) is expected


def test_a_feature_that_could_not_be_tried_is_not_taken_for_missing():
    assert outcome(CASE, COMPACTION, withheld=[TRANSACTIONS]) is NotRun


def test_a_check_that_rests_on_kafkas_design_runs_only_where_that_is_claimed():
    declared = Declaration("CMP-12", (), False, None, rests_on=("TOMB-04",))
    assert outcome(declared, design_areas=frozenset({"TOMB"})) is None
    assert outcome(declared, design_areas=frozenset({"CMP"})) is NotApplicable


def test_a_replay_does_without_a_query_that_only_its_own_check_may_use():
    query = Capability.LAST_TIERED
    doubts = {"capabilities": frozenset([query]), "not_found": {query: "it never moves"}}
    cluster = ClusterHandle("name", "127.0.0.1:1", Dialect(Deadlines(1, 1)), **doubts)
    assert not without_doubted_queries(cluster).offers(query)
    assert without_doubted_queries(cluster, Declaration("OFF-07", (), False, None)).offers(query)
