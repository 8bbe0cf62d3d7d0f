import shutil
from pathlib import Path

import pytest

from baseline import kafkas_verdicts
from tiercheck.errors import UsageError
from tiercheck.infra.provision.kafka import DEFAULT_KAFKA_RELEASE, provision_kafka
from tiercheck.targets.target_file.description import KafkaFolder
from tiercheck.targets.target_file.kafka_folder import KafkaHome
from tiercheck.targets.target_file.kafka_jars import find_kafka_jars


def kafka_folder(project, more=""):
    (libs := project.folder / "my kafka/libs").mkdir(parents=True)
    for jar in provision_kafka(DEFAULT_KAFKA_RELEASE, lambda status: None).jars:
        (libs / jar.name.rpartition("org.apache.kafka.")[2]).symlink_to(jar)
    return project.write("folder.toml", f'[kafka]\nhome = "my kafka"\n{more}')


def verdicts(project, *arguments):
    command = project.tiercheck_run("--seed=1", "--allow-not-run", *arguments)
    assert command.finish() == 0, command.output
    return {result.requirement: result.verdict for result in project.report().results}


@pytest.mark.soak
def test_a_folder_alone_gives_kafkas_verdicts_with_the_gate(project):
    only = ("OFF-10", "LSO-07", "FETCH-11")
    found = verdicts(project, f"--target={kafka_folder(project)}", f"--only={','.join(only)}")
    assert found == {each: kafkas_verdicts()[each] for each in only}
    assert project.report().target.version == DEFAULT_KAFKA_RELEASE


@pytest.mark.soak
def test_three_nodes_start_from_one_folder(project):
    target = kafka_folder(project, '[store]\nkind = "minio"\n[three_nodes]')
    found = verdicts(project, f"--target={target}", "--only=DEL-06", "--profile=full")
    assert found == {"DEL-06": "pass"}


@pytest.mark.soak
def test_s3_faults_reach_the_reads_of_an_index(project):
    target = kafka_folder(project, '[store]\nkind = "minio"')
    flags = (f"--target={target}", "--tiercheck-profile=full", f"--tiercheck-out={project.out}")
    project.pytest("--pyargs", "tiercheck_suites", *flags, "-k", "s3_faults_mislead").finish()
    assert project.checks()["test_s3_faults_mislead_no_reader"].verdict == "pass"


def checkout(home, version="4.5.0-SNAPSHOT"):
    """The files that `./gradlew jar` leaves, but empty."""
    for name in (
        f"core/build/libs/kafka_2.13-{version}.jar",
        f"core/build/libs/kafka_2.13-{version}-test.jar",
        f"core/build/dependant-libs-2.13.16/kafka-storage-{version}.jar",
        "core/build/dependant-libs-2.13.16/scala-library-2.13.16.jar",
        f"clients/build/libs/kafka-clients-{version}.jar",
        f"clients/build/libs/kafka-clients-{version}-sources.jar",
        "build.gradle",
    ):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch()
    (home / "gradle.properties").write_text(f"version={version}\r\nscalaVersion=2.13.16\r\n")


def home_of(folder):
    return KafkaHome(KafkaFolder(str(folder)), Path)


def test_a_checkout_runs_the_build_of_its_branch_and_is_held_to_the_coming_release(tmp_path):
    checkout(tmp_path, "4.4.0-SNAPSHOT")
    checkout(tmp_path)
    assert sorted(jar.name for jar in find_kafka_jars(tmp_path).jars) == [
        "kafka-clients-4.5.0-SNAPSHOT.jar",
        "kafka-storage-4.5.0-SNAPSHOT.jar",
        "kafka_2.13-4.5.0-SNAPSHOT.jar",
        "scala-library-2.13.16.jar",
    ]
    assert (home_of(tmp_path).version, home_of(tmp_path).release) == ("4.5.0-SNAPSHOT", "4.5.0")


@pytest.mark.parametrize("part", ["core", "core/build/dependant-libs-2.13.16", "clients"])
def test_a_checkout_that_is_not_built_says_how_to_build_it(tmp_path, part):
    checkout(tmp_path)
    shutil.rmtree(tmp_path / part)
    with pytest.raises(UsageError, match=r"is not built: .*run `\./gradlew jar` there"):
        home_of(tmp_path)


def test_a_forks_numbers_are_not_taken_for_kafkas_and_an_old_release_is_refused(tmp_path):
    checkout(tmp_path / "fork", "7.9.0-ccs")
    assert home_of(tmp_path / "fork").release is None
    checkout(tmp_path / "old", "3.5.2")
    with pytest.raises(UsageError, match="too old"):
        home_of(tmp_path / "old")


@pytest.mark.soak
@pytest.mark.parametrize("release", ["3.6.2", DEFAULT_KAFKA_RELEASE])
def test_a_checkout_starts_and_evicts(project, release):
    home, version = project.folder / "trunk", f"{release}-SNAPSHOT"
    for jar in provision_kafka(release, lambda status: None).jars:
        name = jar.name.rpartition("org.apache.kafka.")[2].replace(release, version)
        module = {"kafka_2.13": "core", "kafka-clients": "clients"}.get(
            name.split(f"-{version}")[0]
        )
        folder = home / (f"{module}/build/libs" if module else "core/build/dependant-libs-2.13.16")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(jar)
    target = project.write("trunk.toml", '[kafka]\nhome = "trunk"')
    assert verdicts(project, f"--target={target}", "--only=OFF-05") == {"OFF-05": "pass"}
    assert project.report().target.version == version
