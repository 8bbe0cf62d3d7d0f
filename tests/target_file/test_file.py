"""Reading a target file."""

from pathlib import Path

import pytest

from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.errors import UsageError
from tiercheck.kafka.setting_names import Alias, in_brokers_terms, in_our_terms
from tiercheck.outcomes import NotRun
from tiercheck.targets.target_file.target import target_of_file

CANARY = "c4nary-pa55word"
COMMAND = '[command]\nrun = ["acme", "${port}"]\n'
CLUSTER = '[cluster]\nbootstrap = "127.0.0.1:1"\n'
MINIO = '[store]\nkind = "minio"\n'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("ACME_PASSWORD", CANARY)

    def read(text, **saving):
        (path := tmp_path / "My Broker.toml").write_text(text, **saving)
        return target_of_file(path, load_catalogue())

    return read


def test_the_manuals_examples_are_valid(read):
    manual = (Path(__file__).parents[2] / "docs/add-a-broker.md").read_text()
    first, names, issue = (part.partition("```")[0] for part in manual.split("```toml\n")[1:])
    target = read(first.partition("[setting_names]")[0] + names + issue)
    assert (target.name, target.version, target.options.store) == ("acme", "2.1", "minio")
    assert target.claimed_areas(frozenset()) == {"LSO"}
    assert [issue.id for issue in target.known_issues()] == ["max-timestamp-is-local"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_as_people_type_and_save_it(read, encoding):
    clean = f"""like = "kafka:4.4.0"\nclaims = ["LSO", "OFF"]\n{COMMAND}{MINIO}faults = false
[tiering]\ncold_read = "store-journal"\nsegment_bytes = 8192\n[deadlines]\nprompt = "90s"
[properties]\n"log.dirs" = "x"\n"a.b" = "true"\n"n" = "5"
[setting_names]\n"retention.ms" = [{{ name = "keep", values = {{ "-1" = "0" }} }}]"""
    typed = f"""Format = "1"\nLike = "Kafka: 4.4"\nclaims = "lso, off"
{COMMAND.replace("command", "Command")}
[STORE]\nKind = " MinIO "\nfaults = "False"
[tiering]\ncold-read = "Store Journal"\nsegment-bytes = "8192"\n[deadlines]\nprompt = "1.5 m"
[properties]\nlog.dirs = "x"\na.b = true\nn\N{NO-BREAK SPACE}= 5
[setting-names]\nretention.ms = {{ Name = "keep", values = {{ -1 = 0 }} }}"""
    wanted, found = read(clean), read(typed, encoding=encoding, newline="\r\n")
    for part in ("command", "store", "tiering", "deadlines", "properties", "setting_names"):
        assert getattr(found.described, part) == getattr(wanted.described, part)
    assert (found.name, found.kafka_release) == ("My-Broker", "4.4.0")
    assert found.claimed_areas(frozenset()) == {"LSO", "OFF"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "exactly one of [command], [container], [kafka], [cluster], and has 0"),
        (COMMAND + CLUSTER, "and has 2"),
        (f"format = 2\nnovelty = 1\n{COMMAND}", "format 2 needs a newer tiercheck"),
        (f'verison = "1"\n{COMMAND}', "unknown key 'verison'; the nearest is version"),
        (f"{COMMAND}[teiring]\n", "the nearest is tiering"),
        (f'{COMMAND}[tiering]\ncoldread = "wipe"', "the nearest is tiering.cold_read"),
        (f'{COMMAND}[tiering]\nseal = "age"', "seal must be one of size, late, time, command"),
        (f'{COMMAND}[setting_names]\n"retension.ms" = "x"', "the nearest is retention.ms"),
        (f'{COMMAND}[setting_names]\n"retention.ms" = {{ nmae = "x" }}', "retention.ms[1].name"),
        (f"version = 4.10\n{COMMAND}", "version must be text in quotes"),
        (f'like = "redpanda"\n{COMMAND}', "such as kafka:4.4.0"),
        (f'claims = ["LOS"]\n{COMMAND}', "unknown area in claims 'LOS'"),
        ("[command]\nrun = []", "command.run is missing"),
        ('[command]\nrun = "acme --port ${port}"', "list of words"),
        ('[command]\nrun = ["${prot}"]', "the nearest is ${port}"),
        ('[command]\nrun = ["a", "${s3.bucket}"]', 'needs store.kind = "minio"'),
        ('[command]\nrun = ["a", "${topic}"]', "cannot use ${topic}"),
        ('[command]\nrun = ["a", "${node.2.port}"]', "only [three_nodes] may"),
        (
            '[command]\nrun = ["a", "${env.ACME_UNSET}"]',
            "the variable ACME_UNSET, which is not set",
        ),
        ('[command]\nrun = ["a", "${env.ACME_PASSWORD}"]', "a secret into an argument list"),
        (
            f'[command]\nrun = ["a", "${{s3.secret_key}}"]\n{MINIO}',
            "a secret into an argument list",
        ),
        (f'{COMMAND}[files]\n"../x" = ""', "without '..'"),
        (f'{COMMAND}{MINIO}[tiering]\nevict = "wipe"\nwipe = ["/"]', "must be a relative path"),
        (f'{COMMAND}[tiering]\ncold_read = "store-journal"', 'needs store.kind = "minio"'),
        (f'{COMMAND}[deadlines]\nprompt = "soon"', "deadlines.prompt must be a time"),
        (f'{CLUSTER}[tiering]\ncold_read = "wipe"', "a broker that tiercheck starts"),
        (f'{CLUSTER}[store]\nkind = "dir"\npath = "."', "no object but those of its own topics"),
        (f'{CLUSTER}[store]\nkind = "dir"\npath = "."\ntopic_keys = "*"', "must hold ${topic}"),
        (f'{COMMAND}[store]\nkind = "dir"\nprefix = "/tiered"', "a folder within the store"),
        (f"{CLUSTER}{MINIO}", 'store.kind is "s3" for the bucket of a running [cluster]'),
        (f'{CLUSTER}topic_prefix = "a b"', "the topic prefix must be"),
        (f'[cluster]\nbootstrap = "me:{CANARY}@127.0.0.1:1"', "must be HOST:PORT"),
        (f"{COMMAND}environment = {{ PASSWORD = {CANARY} }}", "not valid TOML"),
        ('[kafka]\nhome = "."', "has neither libs/kafka_*.jar"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 300_000, "over the limit"),
        (
            f'{CLUSTER}[store]\nkind = "s3"\nlayout = "three-object"\nendpoint = "http://127.0.0.1:1"'
            f'\nbucket = "b"\naccess_key = "${{env.ACME_PASSWORD}}"\nsecret_key = "{CANARY}"',
            "a credential must not be in the file",
        ),
    ],
    ids=lambda text: text[-40:],
)
def test_a_mistake_is_named_and_no_secret_shown(read, text, cause):
    with pytest.raises(UsageError) as refusal:
        read(text)
    assert "My Broker.toml" in str(refusal.value)
    assert cause in str(refusal.value)
    assert CANARY not in str(refusal.value)


def test_like_inherits_only_the_known_issues_of_that_release(read):
    def inherited(release):
        return {each.id for each in read(f'like = "kafka:{release}"\n{CLUSTER}').inherited_issues()}

    assert "max-timestamp-ignores-remote-segments" in inherited("4.4.0")
    assert "max-timestamp-ignores-remote-segments" not in inherited("3.0.0")
    assert read(CLUSTER).inherited_issues() == ()


def test_settings_go_to_the_broker_in_its_terms_and_come_back_in_ours():
    names = {"remote.storage.enable": (Alias("mode", {"true": "tiered"}), Alias("read"))}
    theirs = in_brokers_terms({"remote.storage.enable": "true", "segment.ms": "1"}, names)
    assert theirs == {"mode": "tiered", "read": "true", "segment.ms": "1"}
    assert in_our_terms(theirs, names)["remote.storage.enable"] == "true"
    assert in_brokers_terms({"remote.storage.enable": None}, names) == {"mode": None, "read": None}


def test_a_check_that_depends_on_a_setting_that_the_broker_lacks_is_not_run():
    names = {"min.cleanable.dirty.ratio": ()}
    assert in_brokers_terms({"min.cleanable.dirty.ratio": "0"}, names) == {}
    with pytest.raises(NotRun, match=r"no setting that stands for min\.cleanable\.dirty\.ratio=1"):
        in_brokers_terms({"min.cleanable.dirty.ratio": "1"}, names)
