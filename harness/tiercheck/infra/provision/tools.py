"""Runs a build tool so that nothing outlives it, and words its failure."""

import atexit
import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from tiercheck.errors import TargetUnavailable
from tiercheck.infra.process import run_once_we_are_gone
from tiercheck.infra.provision.cache import Workspace

# A tool's own words name hosts and may hold a proxy's password, and our messages can land in a
# report. So the output only selects one of these phrases. The first match wins.
_CAUSES = {
    r"no space left|quota exceeded": "the disk is full",
    r"PKIX|peer certificate|certificate verify": "the server's TLS certificate is not trusted",
    r"checksum validation failed|(hash|checksum) mismatch": "a download had a wrong checksum",
    r"non-parseable settings": "settings.xml cannot be parsed",
    r"linker `\S+` not found|failed to find tool": "there is no C compiler on PATH",
    r"offline mode": "Maven is set to work offline",
    r"unauthorized|\bforbidden\b|proxy authentication": "the repository refused access",
    r"unknown ?host|dns error|name resolution|not known|unreachable|refused|timed out"
    r"|error sending request|tunnel error": "the repository cannot be reached",
    r"could not find artifact|no candidates|cannot solve": "the repository lacks a package",
    r"premature end|connection reset|could not transfer": "a download was cut short",
}
_ANSWER_TIMEOUT_S = 30


@dataclass(frozen=True)
class ToolResult:
    exit_code: int
    output: str

    @property
    def cause(self) -> str:
        """Why the tool failed, in words that are safe to publish."""
        for pattern, phrase in _CAUSES.items():
            if re.search(pattern, self.output, re.IGNORECASE):
                return phrase
        return f"it exited with code {self.exit_code}"


def run_tool(
    command: Sequence[str | Path],
    workspace: Workspace,
    *,
    environment: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] | None = None,
) -> ToolResult:
    """Runs in the scratch folder and appends the output to the workspace's log."""
    lines = []
    with (
        workspace.log.open("a", encoding="utf-8", buffering=1) as log,
        _start(command, workspace.scratch, environment or {}) as process,
        _ending_with_us(process.pid),
    ):

        def kill() -> None:
            # The whole group, as `mvn` is a script. Its work is discarded, so it needs no grace.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

        # What a check asks for is provisioned in a thread, which Ctrl-C does not reach.
        atexit.register(kill)
        try:
            assert process.stdout is not None
            for line in process.stdout:
                log.write(line)
                lines.append(line)
                if on_line:
                    on_line(line.rstrip())
            process.wait()
        except BaseException:
            kill()
            process.wait()
            raise
        finally:
            atexit.unregister(kill)
    return ToolResult(process.returncode, "".join(lines))


def ask_tool(
    command: Sequence[str | Path], environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str] | None:
    """Runs a short command, such as one for a version. None if it fails or hangs."""
    try:
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_ANSWER_TIMEOUT_S,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None


def is_at_least(version_command: Sequence[str | Path], oldest: str) -> bool:
    """Whether a tool runs, and the first version that it prints is `oldest` or a later one."""
    answer = ask_tool(version_command)
    found = re.search(r"\d+\.\d+", answer.stdout) if answer else None
    return found is not None and Version(found[0]) >= Version(oldest)


@contextmanager
def _ending_with_us(process_group: int) -> Iterator[None]:
    """If we are killed, the tool would go on filling a folder that `cleanup` has removed."""
    with run_once_we_are_gone('kill -s KILL -- "-$0"', str(process_group)) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _start(
    command: Sequence[str | Path], scratch: Path, environment: Mapping[str, str]
) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            command,
            cwd=scratch,
            env={**os.environ, "TMPDIR": str(scratch), **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise TargetUnavailable(
            f"cannot start {command[0]}: {error.strerror}; repair or remove that installation"
        ) from error
