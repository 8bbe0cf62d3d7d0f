"""Runs the scripts of `explain --issue` on the newest Kafka. Each must show its defect.

Maven has Kafka's tools but not its shell wrappers, so those that the scripts call are written here.
"""

import argparse
import os
import random
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tiercheck.catalogue.triggers import script_of, scripted_findings
from tiercheck.infra.provision.kafka import DEFAULT_KAFKA_RELEASE, provision_kafka
from tiercheck.infra.provision.maven import Artifact, resolve_jars

_TOOLS = "org.apache.kafka.tools"
MAIN_CLASSES = {
    "server-start": "kafka.Kafka",
    "storage": "kafka.tools.StorageTool",
    "configs": f"{_TOOLS}.ConfigCommand",
    "topics": f"{_TOOLS}.TopicCommand",
    "console-producer": f"{_TOOLS}.ConsoleProducer",
    "console-consumer": f"{_TOOLS}.consumer.ConsoleConsumer",
    "verifiable-producer": f"{_TOOLS}.VerifiableProducer",
    "producer-perf-test": f"{_TOOLS}.ProducerPerformance",
    "get-offsets": f"{_TOOLS}.GetOffsetShell",
    "delete-records": f"{_TOOLS}.DeleteRecordsCommand",
    "jmx": f"{_TOOLS}.JmxTool",
}
SHOWS_THE_DEFECT = 1  # a script's exit code


def write_kafka_home(folder, release):
    install = provision_kafka(release, print)
    artifact = Artifact("org.apache.kafka", "kafka-tools", release)
    tools = resolve_jars(f"Kafka {release}'s tools", [artifact], install.jdk, print)
    jars = os.pathsep.join(map(str, (*install.jars, *tools)))
    (folder / "bin").mkdir()
    for name, main_class in MAIN_CLASSES.items():
        level = "info" if name == "server-start" else "warn"
        options = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", jars]
        options.append(f"-Dorg.slf4j.simpleLogger.defaultLogLevel={level}")
        command = shlex.join([str(install.jdk.java), *options])
        wrapper = folder / "bin" / f"kafka-{name}.sh"
        wrapper.write_text(f'#!/bin/sh\nexec {command} $KAFKA_OPTS {main_class} "$@"\n')
        wrapper.chmod(0o755)


def free_port():
    """A script takes the next one too. Both lie below those that the system hands to clients."""
    for port in random.sample(range(20_000, 30_000), 100):
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", port)),
            socket.create_server(("127.0.0.1", port + 1)),
        ):
            return port
    raise RuntimeError("no two ports in a row are free")


def shows_its_defect(finding, home):
    environment = os.environ | {"KAFKA_HOME": str(home), "PORT": str(free_port())}
    command = ["bash", "-c", script_of(finding)]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    is_shown = ran.returncode == SHOWS_THE_DEFECT and "Observed:" in ran.stdout
    print("shown" if is_shown else "NOT SHOWN", finding, *ran.stdout.splitlines()[-2:], flush=True)
    if not is_shown:
        print(ran.stderr[-1500:], flush=True)
    return is_shown


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("findings", nargs="*", metavar="FINDING", help="default: all with a script")
    arguments = parser.parse_args()
    if unknown := set(arguments.findings) - set(scripted_findings()):
        parser.error(f"no script: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory(prefix="tiercheck-kafka-home-") as folder:
        write_kafka_home(home := Path(folder), DEFAULT_KAFKA_RELEASE)
        shown = [shows_its_defect(each, home) for each in arguments.findings or scripted_findings()]
    return 0 if all(shown) else 1


if __name__ == "__main__":
    sys.exit(main())
