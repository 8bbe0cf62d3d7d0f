"""A broker that shares no setting name, offset query or key with Kafka, judged by a file alone."""

import json
import re
from pathlib import Path

import pytest

from runner.support import TIERCHECK
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.report.folder import read_report
from tiercheck_reference.mutants.registry import all_mutants

HERE = Path(__file__).parent
DISGUISE = HERE / "disguise.toml"
HEADLINES = [area.id for area in load_catalogue().areas if area.promise]
OWED = [
    each.id
    for each in load_catalogue().requirements.values()
    if each.id == "LSO-02" or (each.area in HEADLINES and each.scope == "portable")
]
ON_ONE_NODE = [each for each in OWED if each != "DEL-06"]


def variant(project, *replacements):
    text = DISGUISE.read_text().replace("${file_dir}", str(HERE))
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return project.write("variant.toml", text)


def judge(project, target, only, *arguments, exit_code=0, **variables):
    command = project.tiercheck_run(
        f"--target={target}", f"--only={only}", "--seed=1", *arguments, **variables
    )
    assert command.finish() == exit_code, command.output
    return {result.requirement: result.verdict for result in project.report().results}


def witnesses(project):
    return "\n".join(fact for check in project.checks().values() for fact in check.witnesses)


@pytest.mark.soak  # `make variants` is the short run on another design
def test_it_passes_every_portable_requirement_of_the_headline_promises(project):
    verdicts = judge(project, DISGUISE, ",".join([*ON_ONE_NODE, "OFF-06"]))
    assert verdicts == dict.fromkeys(ON_ONE_NODE, "pass") | {"OFF-06": "not-applicable"}
    target = project.report().target
    assert (target.name, target.version, target.store) == ("acme", "1.0", "minio")
    assert not {"ListOffsets -4", "ListOffsets -5"} & set(target.capabilities)
    assert "made the broker read the store" in witnesses(project)


@pytest.mark.soak
def test_on_three_nodes_replicas_move_and_no_node_is_taken_away(project):
    verdicts = judge(project, DISGUISE, "DEL-06,REPL-08", "--profile=full", exit_code=3)
    assert verdicts == {"DEL-06": "pass", "REPL-08": "not-run"}


@pytest.mark.soak
def test_a_fault_that_the_proxy_cannot_witness_is_not_run(project):
    flags = (f"--target={DISGUISE}", "--tiercheck-profile=full", f"--tiercheck-out={project.out}")
    which = "s3_faults or link_to_the_store"
    project.pytest(
        "--pyargs", "tiercheck_suites", *flags, "-k", f"not plugin and ({which})"
    ).finish()
    verdicts = {name: check.verdict for name, check in project.checks().items()}
    assert {name for name, verdict in verdicts.items() if verdict != "not-run"} == {
        "test_uploads_outlast_s3_faults",
        "test_retention_outlasts_s3_faults",
        "test_s3_faults_mislead_no_reader",
    }
    assert set(verdicts.values()) == {"pass", "not-run"}


@pytest.mark.soak
def test_a_command_seals_and_a_wipe_proves_a_cold_read(project):
    roll = f'"${{env.PYTHON}}", "{HERE}/disguised_broker.py", "roll", "${{advertised}}"'
    tiering = f"""cold_read = "wipe"
wipe = ["cache"]
seal = "command"
seal_command = [{roll}, "${{topic}}", "${{partition}}"]"""
    target = variant(project, ('cold_read = "store-journal"', tiering))
    assert judge(project, target, "OFF-05") == {"OFF-05": "pass"}
    assert "after a restart no local file held offset" in witnesses(project)


@pytest.mark.soak
def test_a_read_of_the_store_after_a_restart_proves_a_cold_read(project):
    target = variant(project, ('"store-journal"', '"restart"'))
    assert judge(project, target, "OFF-05") == {"OFF-05": "pass"}
    assert "after a restart the broker read offset" in witnesses(project)


@pytest.mark.soak
def test_a_kill_lands_in_a_cleaning_pass_without_broker_settings(project):
    assert judge(project, DISGUISE, "CHAOS-06") == {"CHAOS-06": "pass"}
    assert "the pass had not reached the last segment" in witnesses(project)


@pytest.mark.soak
@pytest.mark.parametrize(
    "proof", ['cold_read = "store-journal"', 'cold_read = "wipe"\nevict = "wipe"\nwipe = ["cache"]']
)
def test_a_broker_that_never_evicts_gets_no_pass_on_remote_reads(project, proof):
    target = variant(
        project,
        (
            'values = { "-2" = "inherit" } }\n"local.retention.ms"',
            'values = { "1" = "inherit", "-2" = "inherit" } }\n"local.retention.ms"',
        ),
        ('cold_read = "store-journal"', proof),
        ('background = "20s"', 'background = "5s"'),
    )
    assert judge(project, target, "OFF-05", exit_code=3) == {"OFF-05": "inconclusive"}


@pytest.mark.soak
def test_a_wipe_proves_nothing_if_the_data_was_never_in_the_data_folder(project):
    target = variant(
        project,
        ('"log.dirs" = "${data_dir}"', '"log.dirs" = "${config_dir}/data"'),
        ('cold_read = "store-journal"', 'cold_read = "wipe"'),
        ('background = "20s"', 'prompt = "2s"'),
    )
    assert judge(project, target, "OFF-05", exit_code=3) == {"OFF-05": "not-run"}
    assert "a wipe proves nothing" in project.report().results[0].summary


def test_the_log_end_for_an_answer_proves_no_eviction_and_no_upload(project):
    target = variant(project, ('cold_read = "store-journal"', ""), ('["LSO"]', '"all"'))
    only = "OFF-05,OFF-06,OFF-07,LSO-03,RET-01"
    verdicts = judge(project, target, only, exit_code=1, GUESSES="1")
    assert verdicts == {
        "OFF-05": "pass",
        "OFF-06": "fail",
        "OFF-07": "fail",
        "LSO-03": "not-run",
        "RET-01": "not-run",
    }
    assert "made the broker read the store" in witnesses(project)


@pytest.mark.soak
def test_a_store_in_which_nothing_can_be_seen_is_named_as_the_cause(project):
    target = variant(project, ('layout = "opaque"', 'prefix = "elsewhere/"'), ('"20s"', '"2s"'))
    command = project.tiercheck_run(f"--target={target}", "--only=OFF-05")
    assert command.finish() == 3
    assert "the layout or the prefix is wrong" in project.report().results[0].summary


def test_a_setting_that_is_accepted_and_ignored_is_no_capability(project):
    target = variant(project, ('    "acme.remote.read",\n', ""))
    verdicts = judge(project, target, "OFF-05,OFF-03", exit_code=3)
    assert verdicts == {"OFF-03": "pass", "OFF-05": "unsupported"}


@pytest.mark.soak
def test_a_setting_that_is_clamped_is_not_held_against_it(project):
    # A password like this one is in the name of every check, too.
    target = variant(project, ("environment = { ", 'environment = { PASSWORD = "test", '))
    verdicts = judge(project, target, "OFF-03,TOMB-05", exit_code=3, CLAMPED="delete.retention.ms")
    # The first asks for just the value that the broker clamps to.
    assert verdicts == {"OFF-03": "pass", "TOMB-05": "unsupported"}
    assert "delete.retention.ms" in project.report().results[1].summary
    assert all(name.startswith("test_") for name in project.checks())


def test_a_secret_that_the_broker_repeats_reaches_no_output(project):
    canary = "c4nary-pa55word"
    script = 'echo "<b>$ACME_PASSWORD $S3_SECRET</b>"; echo $S3_SECRET > $0; exec "$@"'
    s3_secret = project.root / "s3-secret"
    target = variant(
        project,
        ("run = [", f"run = ['sh', '-c', '{script}', '{s3_secret}', "),
        ("environment = { ", 'environment = { S3_SECRET = "${s3.secret_key}", '),
        ("environment = { ", 'environment = { ACME_PASSWORD = "${env.CANARY}", '),
    )
    project.write_checks(f"""
        @requirement("CMP-10")
        def test_echo(cluster):
            said = "{canary[:6]}" + "{canary[6:]} " + Path("{s3_secret}").read_text().strip()
            cluster.wait.witness(said)
            raise broken("echo", expected="silence", observed=said, said=said)
    """)
    judge(project, target, "CMP-10", "--suite=test_checks.py", exit_code=1, CANARY=canary)
    assert project.checks()["test_echo"].summary.endswith("[redacted] [redacted]")
    assert "<b>[redacted] [redacted]</b>" in (project.out / "evidence/broker.log").read_text()
    assert project.files_holding(canary, s3_secret.read_text().strip()) == []


@pytest.mark.soak
def test_its_own_known_issue_excuses_one_failure_and_goes_stale_without_it(project):
    issue = """
[[known_issue]]
id = "uploads-open-transactions"
requirement = "lso-02"
check = "test_an_open_transaction_holds_back_all_later_data[last]"
kind = "upload-above-last-stable-offset"
symptom = "It uploads whatever is sealed."

[setting_names]"""
    target = variant(project, ("\n[setting_names]", issue))
    verdicts = judge(project, target, "LSO-02", MUTANT="upload-ignores-open-transactions")
    assert verdicts == {"LSO-02": "known"}
    judge(project, target, "LSO-02", exit_code=1)
    assert project.report().stale_known_issues == ("uploads-open-transactions",)


def test_doctor_tries_each_part_and_names_the_one_that_is_wrong(project):
    target = variant(project, ('"acme.tombstone.ms"', '"acme.tombstones.ms"'))
    command = project.start(TIERCHECK, "doctor", f"--target={target}")
    assert command.finish() == 2, command.output
    statuses = {line[7:22].strip(): line.split()[0] for line in command.output.splitlines() if line}
    parts = ("Uploads", "Cold reads", "Store layout", "Store faults", "Restart", "Three nodes")
    assert [statuses[part] for part in parts] == ["ok"] * len(parts)
    assert "broken Setting names  delete.retention.ms: the broker refuses" in command.output
    assert statuses["Sealing"] == "ok"  # the other settings of compaction still work
    # A case that does not arise leaves the verdict to the other checks of its requirement.
    _, whole, *others = re.split(r"in full\n|\n\n(?=not-|unsupported)", command.output)
    ruled_out = [part.partition("\n")[2] for part in others if part.startswith("not-applicable")]
    assert {"OFF-05", "FETCH-08"} <= set(whole.split())
    assert not set(whole.split()) & set(" ".join(ruled_out).split())


QUICK = {
    check.check
    for result in read_report(HERE.parents[1] / "reports/reference.json").results
    for check in result.checks
}
IN_CI = ("upload-gate-is-one-too-high",)
# Only a check that also needs a requirement of Kafka's own design catches it.
OUT_OF_REACH = ("expired-read-closes-the-abort-index",)
# Of each mutant, the owed requirements on which it fails undisguised and on one node.
BREACHES = {
    row["mutant"]: ",".join(owed)
    for row in json.loads((HERE.parents[1] / "reports/mutants.json").read_text())
    # A check of one requirement may find a breach of another, which `--only` would not select.
    if (named := set(all_mutants()[row["mutant"]].breaks) & set(ON_ONE_NODE))
    and row["check"] in QUICK
    and row["mutant"] not in OUT_OF_REACH
    and (owed := [r for r in row["caught_by"] if r in named])
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in IN_CI else pytest.mark.soak) for n in BREACHES]
)
def test_its_mutants_fail(project, name):
    assert "fail" in judge(project, DISGUISE, BREACHES[name], exit_code=1, MUTANT=name).values()
