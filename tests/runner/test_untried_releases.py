"""What a run makes of a known issue on a release that it was not seen on, or does not cover."""

from runner.support import Project

CONFTEST = """
    from tiercheck.catalogue.model import KnownIssue
    from tiercheck.targets import base

    base.known_issues_of = lambda name: [
        KnownIssue(
            id=name, requirement=requirement, versions=versions, seen_on=("99",), kind="gap",
            fields={"size": 1}, symptom="It shows.", cause="a bug", check=f"test_{name}",
        )
        for name, requirement, versions in [
            ("gone", "OFF-01", ">=0"), ("there", "OFF-02", ">=0"), ("early", "OFF-03", ">=99")
        ]
    ]
"""
CHECKS = """
    @requirement("OFF-01")
    def test_gone(wait):
        wait.witness("it ran")

    @requirement("OFF-02")
    def test_there(wait):
        raise broken("gap", expected="none", observed="one", size=1)

    @requirement("OFF-03")
    def test_early(wait):
        raise broken("gap", expected="none", observed="one", size=1)
"""


def test_an_entry_is_not_stale_where_untried_and_excuses_nothing_outside_its_versions(tmp_path):
    with Project(tmp_path) as project:
        project.write("conftest.py", CONFTEST)
        project.write_checks(CHECKS)
        command = project.run_checks("test_checks.py")
        assert command.finish() == 1, command.output
    report = project.report()
    assert [result.verdict for result in report.results] == ["pass", "known", "fail"]
    assert report.stale_known_issues == ()
    assert report.results[2].summary.endswith("(as in the finding early)")
    assert "This matches the finding early" in command.output
