"""A requirement's verdict says what became of all its checks, also those that did not run."""

import pytest

from runner.support import Project

CATALOGUE = 'format = 1\n[[area]]\nid = "ACME"\ntitle = "Ours"\n' + "".join(
    f'[[requirement]]\nid = "ACME-0{n}"\nlevel = "MUST"\ntitle = "Title {n}"\ntext = "Text."\n'
    for n in range(1, 10)
)
CONFTEST = """
    from tiercheck.catalogue.model import KnownIssue
    from tiercheck.targets import base

    collect_ignore = ["more/test_ignored.py"]
    base.known_issues_of = lambda name: [
        KnownIssue(
            id=name, requirement=requirement, versions=">=0", kind="gap", fields={"size": 1},
            symptom=f"The {name} shows.", cause="a bug", check=check, racy=name == "race",
        )
        for name, requirement, check in [
            ("slow-gap", "ACME-02", "test_slow_gap"), ("race", "ACME-07", "test_race")
        ]
    ]
"""
CHECKS = """
    @pytest.mark.parametrize(
        "name", [pytest.param(n, marks=requirement(f"ACME-0{n}")) for n in (1, 2, 3, 4, 5, 6)]
    )
    def test_sound(wait, name):
        wait.witness("it ran")

    @requirement("ACME-01")
    @full_profile
    def test_slow(wait):
        wait.witness("it ran")

    @requirement("ACME-02")
    @full_profile
    def test_slow_gap(wait):
        raise broken("gap", expected="none", observed="one", size=1)

    @requirement("ACME-03")
    def test_without_a_control(wait):
        raise NotRun("this target does not offer it")

    @requirement("ACME-07")
    def test_race(wait):
        wait.witness("it ran")

    @requirement("ACME-08")
    def test_twice(wait):
        raise broken("gap", expected="none", observed="one")

    @requirement("ACME-08")
    def test_twice(wait):
        wait.witness("it ran")

    @requirement("ACME-08")
    def check_with_another_prefix(wait):
        pass

    @requirement("ACME-08")
    class TestWithAConstructor:
        def __init__(self): pass
        def test_inside(self, wait): pass

    @requirement("ACME-06")
    class TestSound:
        def test_in_a_class(self, wait):
            wait.witness("it ran")

    @requirement("OFF-01")
    def test_beside_the_built_in_checks(wait):
        wait.witness("it ran")
"""
IN_ANOTHER_FILE = """
    import pytest
    from tiercheck.api import requirement
    {prelude}

    @requirement("{name}")
    def test_picked(wait):
        wait.witness("it ran")

    @requirement("{name}")
    def test_other(wait):
        wait.witness("it ran")
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("missing")) as project:
        project.write("catalogue.toml", CATALOGUE)
        project.write("conftest.py", CONFTEST)
        project.write_checks(CHECKS)
        skips = 'pytest.importorskip("a_client_that_is_not_installed")'
        project.write("test_skipped.py", IN_ANOTHER_FILE.format(prelude=skips, name="ACME-04"))
        project.write("test_by_id.py", IN_ANOTHER_FILE.format(prelude="", name="ACME-05"))
        project.write("test_unrelated.py", f"import pytest\n{skips}")
        hides = "__test__ = False"
        project.write("more/test_hidden.py", IN_ANOTHER_FILE.format(prelude=hides, name="ACME-09"))
        project.write("more/test_ignored.py", IN_ANOTHER_FILE.format(prelude="", name="ACME-09"))
        files = ("test_checks.py", "test_skipped.py", "test_unrelated.py", "more")
        project.command = project.run_checks(
            "--tiercheck-catalogue=catalogue.toml", *files, "test_by_id.py::test_picked"
        )
        assert project.command.finish() == 3, project.command.output
    return project


def result_of(project, name):
    return next(each for each in project.report().results if each.requirement == name)


@pytest.mark.parametrize(
    ("name", "verdict", "tally"),
    [
        ("ACME-01", "pass", "1 of 2 checks ran"),
        ("ACME-02", "known", "1 of 2 checks ran"),
        ("ACME-03", "not-run", "1 of 2 checks ran"),
        ("ACME-04", "error", "1 of 2 checks finished"),
        ("ACME-05", "pass", "2 of 3 checks ran"),
    ],
)
def test_every_view_counts_the_checks_that_ran(ran, name, verdict, tally):
    result = result_of(ran, name)
    assert (result.verdict, result.is_partial) == (verdict, True)
    assert result.summary.startswith(f"{tally}")
    assert f"Title {name[-1]} ({tally})" in ran.command.output
    assert f"{name} ({tally})" in (ran.out / "summary.md").read_text().replace("\\", "")
    for view, begins, ends in [
        ("index.html", f'id="{name}"', "</summary>"),
        ("junit.xml", f'name="{name}', "</testcase>"),
    ]:
        assert tally in (ran.out / view).read_text().partition(begins)[2].partition(ends)[0]


def test_a_requirement_with_all_its_checks_is_not_partial(ran):
    result = result_of(ran, "ACME-06")
    assert (result.verdict, result.is_partial, ran.report().interrupted) == ("pass", False, False)


def test_built_in_checks_count_although_pytest_was_not_given_their_files(ran):
    result = result_of(ran, "OFF-01")
    assert result.is_partial
    assert "test_a_scan_stays_intact_across_a_pause" not in str(result.left_out)  # FETCH-03
    assert "test_an_idempotent_producer_keeps_its_offsets_across_a_pause" in str(result.left_out)


@pytest.mark.parametrize(("name", "issue"), [("ACME-02", "slow-gap"), ("ACME-07", "race")])
def test_a_known_issue_stands_until_a_check_disproves_it(ran, name, issue):
    result = result_of(ran, name)
    assert (result.verdict, result.not_checked_again) == ("known", (issue,))
    assert "--profile full" in result.repeat
    assert f"{issue}, not checked again" in ran.command.output
    assert f"Not checked again: The {issue} shows" in (ran.out / "index.html").read_text()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ACME-08", "pytest passes over test_twice"),
        ("ACME-08", "pytest passes over check_with_another_prefix"),
        ("ACME-08", "pytest passes over TestWithAConstructor"),
        ("ACME-09", "test_hidden.py were not collected: pytest passes over test_other"),
        ("ACME-09", "test_ignored.py were not collected: a conftest.py ignores"),
    ],
)
def test_a_check_that_pytest_passes_over_is_an_error(ran, name, cause):
    errors = [check.summary for check in result_of(ran, name).checks if check.verdict == "error"]
    assert cause in "\n".join(errors)


def test_a_skipped_file_is_named_with_its_cause(ran):
    summary = result_of(ran, "ACME-04").summary
    assert "test_skipped.py" in summary
    assert "a_client_that_is_not_installed" in summary


def test_a_skipped_file_that_hides_its_requirements_leaves_the_run_incomplete(project):
    project.write_checks('@requirement("OFF-04")\ndef test_sound(wait): wait.witness("it ran")')
    skips = 'pytest.skip("not today", allow_module_level=True)'
    project.write("test_skipped.py", IN_ANOTHER_FILE.format(prelude=skips, name='OFF-" + "04'))
    command = project.run_checks()
    assert command.finish() == 3, command.output
    assert "checks in test_skipped.py were not collected: not today" in command.output


TWO_MARKS = """
    @requirement("OFF-04")
    @requirement("OFF-05")
    def test_both(wait):
        wait.witness("it ran")
"""


@pytest.mark.parametrize("is_under_pytest", [False, True])
def test_a_check_with_two_requirements_is_refused(project, is_under_pytest):
    project.write_checks(TWO_MARKS)
    if is_under_pytest:
        command = project.run_checks()
    else:
        command = project.tiercheck_run("--target=reference", "--suite=test_checks.py")
    assert command.finish() == 2, command.output
    assert "test_both names OFF-04 and OFF-05" in command.output


@pytest.mark.parametrize(
    ("target", "only", "message"),
    [
        ("reference", "OFF-04,REPL-01", "REPL-01 needs --profile full"),
        ("sim", "OFF-01,CFG-01", "CFG-01 cannot be checked: fixed checks do not run"),
    ],
)
def test_only_is_refused_if_it_names_what_would_not_be_checked(project, target, only, message):
    command = project.tiercheck_run(f"--target={target}", f"--only={only}")
    assert command.finish() == 2, command.output
    assert message in command.output
    assert not (project.out / "report.json").exists()
