"""The images in docker/, built and judged as their users would."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pytest
import requests

from containers.engine import containers_of, docker
from runner.support import WHOLE_RUN_S, Project, eventually
from tiercheck.infra.process import ReservedPort

pytestmark = pytest.mark.containers

CHECKOUT = Path(__file__).parents[2]
STACK_PORTS = (
    *("KAFKA_PORT", "KAFKA_CONTROLLER_PORT", "KAFKA_DIRECT_PORT", "KAFKA_UPSTREAM_PORT"),
    *("MINIO_PORT", "MINIO_PROXY_PORT", "TOXIPROXY_PORT"),
)


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path) as project:
        yield project


@pytest.fixture(scope="session")
def reference_image(images, sources, base_image):
    return images.build(sources / "docker/reference.Dockerfile", sources, BASE_IMAGE=base_image)


def verdicts(report):
    return {
        each["requirement"]: each["verdict"] for each in json.loads(report.read_text())["results"]
    }


def judged(project, target, *options, **variables):
    run = project.tiercheck_run(f"--target={target}", "--seed=1", *options, **variables)
    assert run.finish() == 0, run.output
    return verdicts(project.out / "report.json")


def assert_same_but_for_not_run(found, baseline):
    expected = verdicts(CHECKOUT / "reports" / baseline)
    shared = [name for name in expected if found[name] != "not-run"]
    assert {name: found[name] for name in shared} == {name: expected[name] for name in shared}
    return shared


@pytest.mark.soak
def test_the_reference_keeps_its_promises_in_a_container(project, reference_image):
    only = ("OFF-01", "DEL-01")  # with a restart, and with a fault of the store
    target = CHECKOUT / "docker/reference.toml"
    found = judged(project, target, f"--only={','.join(only)}", REFERENCE_IMAGE=reference_image)
    assert found == dict.fromkeys(only, "pass")
    assert containers_of(reference_image) == []


@pytest.mark.soak
def test_the_reference_starts_with_no_arguments(reference_image):
    container = docker("run", "--detach", "--network=none", reference_image).strip()
    connect = "import socket; socket.create_connection(('127.0.0.1', 9092))"
    try:
        probe = ["docker", "exec", container, "python3", "-c", connect]
        eventually(lambda: subprocess.run(probe, capture_output=True).returncode == 0, "its port")
        docker("stop", "--time=60", container)
        assert docker("wait", container) == "0\n"
    finally:
        docker("rm", "--force", container)


@pytest.mark.soak
@pytest.mark.parametrize("end", ["press_ctrl_c", "terminate"])
def test_an_interrupted_run_leaves_no_container(project, reference_image, end):
    target = CHECKOUT / "docker/reference.toml"
    run = project.tiercheck_run(f"--target={target}", REFERENCE_IMAGE=reference_image)
    run.wait_for(lambda: containers_of(reference_image), "a container")
    getattr(run, end)()
    assert run.finish() == 3, run.output
    assert containers_of(reference_image) == []


@pytest.mark.soak
def test_kafka_gives_the_same_verdicts_in_a_container(project, apache_kafka_image):
    found = judged(project, "apache-kafka", "--allow-not-run", KAFKA_IMAGE=apache_kafka_image)
    assert len(assert_same_but_for_not_run(found, "kafka-4.4.0.json")) >= 90
    assert containers_of(apache_kafka_image) == []


@pytest.mark.soak
def test_the_image_of_tiercheck_judges_the_reference(images, sources, base_image):
    image = images.build(sources / "docker/Dockerfile", sources, BASE_IMAGE=base_image)
    said = docker("run", "--rm", "--network=none", image, "run", "--only=OFF-01,LSO-02")
    assert "2 pass" in said


@pytest.fixture
def stack(images, sources, base_image, apache_kafka_image, monkeypatch):
    if not shutil.which("docker-compose") and subprocess.call(["docker", "compose", "version"]):
        pytest.skip("The Compose stack was not run: there is no `docker compose`")
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    name = f"tiercheck-test-{uuid4().hex[:12]}"
    compose = [*program, "--file", sources / "docker/compose.yaml", "--project-name", name]
    with ExitStack() as cleanup:
        ports = {name: ReservedPort() for name in STACK_PORTS}
        variables = {name: str(port.number) for name, port in ports.items()}
        variables |= {"STACK_ACCESS_KEY": uuid4().hex[:20], "STACK_SECRET_KEY": uuid4().hex}
        variables |= {"BASE_IMAGE": base_image, "KAFKA_IMAGE": apache_kafka_image}
        for key, value in variables.items():
            monkeypatch.setenv(key, value)
        monkeypatch.setenv("DOCKER_BUILDKIT", "0")  # which would ask a registry about the bases
        for port in ports.values():
            cleanup.callback(port.release)
        cleanup.callback(subprocess.run, [*compose, "down", "--volumes", "--rmi=all"])
        subprocess.run([*compose, "up", "--build", "--wait"], check=True, timeout=WHOLE_RUN_S)
        yield variables


@pytest.mark.soak
def test_the_compose_stack_gives_the_verdicts_of_kafka(project, stack):
    found = judged(project, CHECKOUT / "docker/compose.toml", "--allow-not-run")
    assert len(assert_same_but_for_not_run(found, "kafka-4.4.0.json")) >= 50
    proxies = requests.get(f"http://127.0.0.1:{stack['TOXIPROXY_PORT']}/proxies", timeout=30)
    assert sorted(proxies.json()) == ["kafka", "minio"]
