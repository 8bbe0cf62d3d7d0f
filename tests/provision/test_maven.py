from xml.etree import ElementTree

import pytest

from tiercheck.errors import TargetUnavailable, UsageError
from tiercheck.infra.provision.java import Jdk
from tiercheck.infra.provision.kafka import cached_kafka_releases, provision_kafka
from tiercheck.infra.provision.maven import Artifact, resolve_jars

ARTIFACTS = [Artifact("g", "a", "1", exclusions=("org.slf4j:*",))]


@pytest.fixture
def jdk(machine):
    return Jdk(machine.bin / "java", machine.bin / "javac", 17)


def sent_dependencies(machine, action):
    pom = machine.root / "sent.xml"
    machine.fake_maven(then=f"os.rename('pom.xml', {str(pom)!r})")
    action()
    return ElementTree.parse(pom).findall("dependencies/dependency")


def test_once_cached_neither_maven_nor_a_network_is_needed(machine):
    machine.fake_jdk()
    mvn = machine.fake_maven()
    said = []
    install = provision_kafka("4.0.1", said.append)
    assert said[-1] == "Kafka 4.0.1: downloaded 1 file, latest a-1.jar"
    assert "--strict-checksums" in machine.calls("mvn")[0]

    mvn.unlink()
    assert provision_kafka("4.0.1", pytest.fail) == install
    assert cached_kafka_releases() == ["4.0.1"]


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("4.9", "unknown Kafka release '4.9'; give all three numbers"),
        ("04.4.0", "give all three numbers"),
        ("4.4.0</version>", "give all three numbers"),
        ("4.5.0-SNAPSHOT", "Maven has only releases"),
        ("3.5.2", "too old to be started: tiered storage came in 3.6.0"),
    ],
)
def test_an_impossible_release_is_refused_before_any_download(machine, version, message):
    with pytest.raises(UsageError, match=message):
        provision_kafka(version, pytest.fail)


def test_a_release_that_maven_lacks_is_refused_after_one_try(machine):
    machine.fake_jdk()
    answer = "Could not find artifact org.apache.kafka:kafka_2.13:jar:9.9.9 in central"
    machine.fake_maven(then=f"sys.exit({answer!r})")
    with pytest.raises(UsageError, match=r"'9\.9\.9': the Maven repository does not have it"):
        provision_kafka("9.9.9", print)
    assert len(machine.calls("mvn")) == 1


def test_a_release_that_is_newer_than_any_known_one_is_fetched(machine):
    machine.fake_jdk()
    machine.fake_maven()
    for version in ("10.1.0", "3.7.2"):
        assert provision_kafka(version, print).version == version
    assert cached_kafka_releases() == ["3.7.2", "10.1.0"]


@pytest.mark.parametrize(("version", "classifier"), [("4.3.1", "test"), ("4.4.0", "test-fixtures")])
def test_local_tiered_storage_comes_from_the_jar_of_its_release(machine, version, classifier):
    machine.fake_jdk()
    sent = sent_dependencies(machine, lambda: provision_kafka(version, print))
    assert classifier in [dependency.findtext("classifier") for dependency in sent]


def test_exclusions_reach_maven(machine, jdk):
    (sent,) = sent_dependencies(machine, lambda: resolve_jars("A", ARTIFACTS, jdk, print))
    assert [field.text for field in sent.find("exclusions/exclusion")] == ["org.slf4j", "*"]


def test_a_cut_download_names_no_host_and_does_not_poison_the_next_try(machine, jdk):
    machine.fake_maven(then="sys.exit('Could not transfer from https://mirror.example: reset')")
    with pytest.raises(TargetUnavailable, match="a download was cut short") as failure:
        resolve_jars("A", ARTIFACTS, jdk, print)
    assert "mirror.example" not in str(failure.value)
    (log,) = machine.cache.glob("*.log")
    assert str(log) in str(failure.value)
    assert "mirror.example" in log.read_text()

    machine.fake_maven()
    assert [jar.name for jar in resolve_jars("A", ARTIFACTS, jdk, print)] == ["a-1.jar"]
    assert not log.exists()


@pytest.mark.parametrize("effect", ["os.truncate(jar, 9)", "sys.exit(1)"])
def test_a_damaged_local_repository_is_avoided(machine, jdk, effect):
    machine.fake_maven(then=f"if 'maven.repo.local' not in options: {effect}")
    (jar,) = resolve_jars("A", ARTIFACTS, jdk, print)
    assert jar.stat().st_size > 9
    assert len(machine.calls("mvn")) == 2


def test_a_jar_that_always_arrives_damaged_is_never_cached(machine, jdk):
    machine.fake_maven(then="os.truncate(jar, 9)")
    with pytest.raises(TargetUnavailable, match=r"a-1\.jar is damaged"):
        resolve_jars("A", ARTIFACTS, jdk, print)
    assert machine.cached_folders() == []


def test_maven_comes_from_conda_forge_when_path_has_none(machine, jdk):
    packaged = machine.fake_maven().rename(machine.root / "packaged-mvn")
    machine.fake_conda(f"""
        os.mkdir(sys.argv[2] + "/bin")
        os.symlink({str(packaged)!r}, sys.argv[2] + "/bin/mvn")
    """)
    assert len(resolve_jars("A", ARTIFACTS, jdk, print)) == 1
    assert machine.calls("conda")[0].startswith("maven ")


@pytest.mark.parametrize("is_ours", [True, False])
def test_only_a_jdk_of_ours_is_given_a_trust_store(machine, monkeypatch, is_ours):
    monkeypatch.setattr("ssl.SSLContext.get_ca_certs", lambda *_, **__: [b"certificate"])
    monkeypatch.setenv("MAVEN_OPTS", "-Dusers.own")
    seen = machine.root / "options"
    machine.fake_maven(then=f"open({str(seen)!r}, 'w').write(os.environ['MAVEN_OPTS'])")
    programs = machine.cache / "jdk" / "bin" if is_ours else machine.bin
    resolve_jars("A", ARTIFACTS, Jdk(programs / "java", programs / "javac", 21), print)
    assert ("trustStore" in seen.read_text()) == is_ours
    assert seen.read_text().endswith("-Dusers.own")
