"""Runs tiercheck and pytest as a user would, and keeps track of what they leave behind."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tiercheck.report.folder import read_report

TIERCHECK = str(Path(sys.executable).with_name("tiercheck"))
PYTEST = str(Path(sys.executable).with_name("pytest"))
PATIENCE_S = 180
WHOLE_RUN_S = 1500

_CHECKS_HEADER = """
import os, signal, time
from pathlib import Path
import pytest
from tiercheck.api import *

def stay(cluster, name):
    "Tells the test that this check is under way, and lasts longer than the test's patience."
    Path(name).touch()
    cluster.wait.for_promise("never", "it ends", lambda: False, within_s=600)
"""


def eventually(observe, what, within_s=PATIENCE_S):
    deadline = time.monotonic() + within_s
    while not (value := observe()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)
    return value


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def arguments_of(process):
    with suppress(psutil.NoSuchProcess):
        return process.cmdline()
    return []


class Project:
    """A folder to run in, with a temporary folder of its own."""

    def __init__(self, root):
        self.root = root
        self.folder = root / "project"
        self.temporary = root / "tmp"
        self.out = root / "out"
        self.folder.mkdir()
        self.temporary.mkdir()
        self._commands = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for command in self._commands:
            command.kill_all()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def write_checks(self, text):
        self.write("test_checks.py", _CHECKS_HEADER + textwrap.dedent(text))

    def start(self, *command, **variables):
        self._commands.append(Command(self, command, variables))
        return self._commands[-1]

    def tiercheck_run(self, *arguments, **variables):
        return self.start(TIERCHECK, "run", f"--out={self.out}", *arguments, **variables)

    def pytest(self, *arguments, **variables):
        # pytest keeps its own temporary folders on purpose.
        return self.start(PYTEST, f"--basetemp={self.root / 'pytest'}", *arguments, **variables)

    def run_checks(self, *arguments, target="reference"):
        opt_in = ("-p", "tiercheck.pytest_plugin", f"--tiercheck-out={self.out}")
        return self.pytest(*opt_in, "--target", target, *arguments)

    def report(self):
        return read_report(self.out)

    def files_holding(self, *texts):
        """Among the report's and all that the commands printed."""
        files = [*self.root.glob("output-*"), *(p for p in self.out.rglob("*") if p.is_file())]
        return [file for file in files if any(text.encode() in file.read_bytes() for text in texts)]

    def checks(self):
        return {check.check: check for result in self.report().results for check in result.checks}


class Command:
    def __init__(self, project, command, variables):
        self._project = project
        self._log = project.root / f"output-{time.monotonic_ns()}"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        with self._log.open("wb") as log:
            self.process = psutil.Popen(
                command,
                cwd=project.folder,
                env=inherited | {"TMPDIR": str(project.temporary), "COLUMNS": "200"} | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                # A shell's background job inherits an ignored SIGINT, which tiercheck would keep.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self.descendants = set()

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, observe, what, within_s=PATIENCE_S):
        def look():
            has_ended = self.process.poll() is not None
            if not has_ended:
                with suppress(psutil.NoSuchProcess):
                    self.descendants.update(self.process.children(recursive=True))
            value = observe()
            assert value or not has_ended, f"it ended before {what}:\n{self.output}"
            return value

        return eventually(look, what, within_s)

    def wait_for_files(self, *names):
        self.wait_for(lambda: all((self._project.folder / n).exists() for n in names), names)

    def broker(self):
        return self.wait_for(lambda: self._find("server.properties"), "a broker")

    def worker(self):
        return self.wait_for(lambda: self._find("sys.stdin.readline"), "a worker")

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def terminate(self):
        self.process.terminate()

    def finish(self):
        """The exit code, once it is shown that no process or temporary file is left."""
        self.wait_for(lambda: self.process.returncode is not None, "the end", WHOLE_RUN_S)
        assert [arguments_of(each) for each in self.descendants if is_alive(each)] == []
        assert list(self._project.temporary.iterdir()) == []
        return self.process.returncode

    def kill_all(self):
        # Once psutil has seen a process gone, it would signal whichever has taken its ID.
        for process in filter(is_alive, (self.process, *self.descendants)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def _find(self, text):
        living = (each for each in self.descendants if is_alive(each))
        return next((each for each in living if text in " ".join(arguments_of(each))), None)


def allure_results(folder):
    """By the name of the check."""
    by_name = {}
    for file in folder.glob("*-result.json"):
        result = json.loads(file.read_text())
        first = by_name.setdefault(result["name"].split()[-1], result)
        assert (first["status"], first["historyId"]) == (result["status"], result["historyId"])
    return by_name
