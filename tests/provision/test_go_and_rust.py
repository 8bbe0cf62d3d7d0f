"""How kfake and Nisshi are built, with stand-ins for Go, Cargo and conda-forge."""

import subprocess

import pytest

from tiercheck.errors import TargetUnavailable, UsageError
from tiercheck.infra.provision.kfake import find_kfake, provision_kfake
from tiercheck.infra.provision.nisshi import find_nisshi, provision_nisshi
from tiercheck.targets.base import find_target

GO = """
    if sys.argv[1] == "version":
        print("go version go{version} linux/amd64")
    else:
        assert "kfake v0.0.0-2026" in open("kfake/go.mod").read()
        assert "kfake.NewCluster" in open("kfake/main.go").read()
        open(os.environ["GOBIN"] + "/kfake", "w").write("by go {version}")
"""
CARGO = """
    print("   Compiling one v1.0.0\\n   Compiling two v1.0.0")
    os.mkdir(sys.argv[-1] + "/bin")
    open(sys.argv[-1] + "/bin/nisshi", "w").write(os.environ.get("RUSTC", "the machine's"))
"""


def conda_delivers(machine, name, body):
    program = machine.script(machine.root / "package" / name, body)
    machine.fake_conda(f"import shutil; shutil.copytree('{program.parent}', sys.argv[2] + '/bin')")


def has_rust(machine, version, cargo=CARGO):
    machine.script(machine.bin / "rustc", f"print('rustc {version} (59807616e 2026-04-14)')")
    machine.script(machine.bin / "cargo", cargo)


@pytest.mark.parametrize(("version", "used"), [("1.26.8", "1.26.8"), ("1.9.7", "1.27.0")])
def test_kfake_is_built_once_with_a_go_that_is_new_enough(machine, version, used):
    machine.script(machine.bin / "go", GO.format(version=version))
    conda_delivers(machine, "go", GO.format(version="1.27.0"))
    assert find_kfake() is None
    program = provision_kfake(print)
    assert program.read_text() == f"by go {used}"
    calls = machine.calls("go")
    assert provision_kfake(print) == find_kfake() == program
    assert machine.calls("go") == calls


def test_nisshi_is_built_with_the_machines_rust_and_shows_progress(machine):
    has_rust(machine, "1.100.0")
    told = []
    assert provision_nisshi(told.append).read_text() == "the machine's"
    assert told[-1].endswith("(crate 2)")
    assert "nisshi@0.8.1" in (call := machine.calls("cargo")[0])
    assert "--locked" in call


def test_an_old_rust_gives_way_to_conda_forges(machine):
    has_rust(machine, "1.95.0", cargo="sys.exit('too old')")
    conda_delivers(machine, "cargo", CARGO)
    assert provision_nisshi(print).read_text().startswith(str(machine.cache))
    assert machine.calls("conda")[0].startswith("rust 1.96")


@pytest.mark.parametrize(
    ("name", "remedy"), [("kfake", "Go 1.26"), ("nisshi", "put Rust 1.96 or later")]
)
def test_without_a_compiler_or_a_network_the_target_is_unavailable(machine, name, remedy):
    with pytest.raises(TargetUnavailable, match=f"cannot be reached; .*{remedy}") as caught:
        find_target(name).prepare(print)
    assert "mirror.example" not in str(caught.value)


def test_a_failed_build_names_its_cause_and_leaves_only_its_log(machine):
    has_rust(machine, "1.96.0", cargo="sys.exit('error: linker `cc` not found')")
    with pytest.raises(TargetUnavailable, match=r"Nisshi 0\.8\.1: there is no C compiler.*\.log"):
        provision_nisshi(print)
    assert (find_nisshi(), machine.cached_folders()) == (None, [])


@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        ("nisshi:0.6.0", {}, "builds only version 0.8.1"),
        ("kfake", {"store": "minio"}, "cannot use the store minio"),
        ("kfake", {"mutant": "any"}, "has no mutants"),
    ],
)
def test_a_wrong_option_is_refused_before_any_build(machine, spec, options, cause):
    with pytest.raises(UsageError, match=cause):
        find_target(spec, **options)
    assert not machine.cache.exists()


def test_nisshi_gets_no_variable_that_leads_to_the_users_store_or_collector(machine, monkeypatch):
    steering = [
        "AWS_ENDPOINT_URL",
        "AWS_SESSION_TOKEN",
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "http_proxy",
    ]
    for name in (*steering, "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "the-users-own")
    run = find_target("nisshi:0.8.1", store="minio").described.command.run
    shown = subprocess.check_output([*run[: run.index("nisshi")], "/usr/bin/env"], text=True)
    names = {line.partition("=")[0] for line in shown.splitlines()}
    assert names.isdisjoint(steering)
    assert "AWS_SECRET_ACCESS_KEY" in names  # the file sets that itself
