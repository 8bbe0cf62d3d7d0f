"""Builds a crate's program with Cargo: the machine's, or conda-forge's if that is too old."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from tiercheck.errors import TargetUnavailable
from tiercheck.infra.provision.cache import Progress, Workspace
from tiercheck.infra.provision.conda import CondaPackage
from tiercheck.infra.provision.tools import is_at_least, run_tool

_OLDEST_RUST = "1.96"
_REMEDY = f"put Rust {_OLDEST_RUST} or later and a C compiler on PATH"
_CONDA_RUST = CondaPackage(f"Rust {_OLDEST_RUST}", f"rust {_OLDEST_RUST}.*", _REMEDY)


def cargo_install(
    label: str, arguments: Sequence[str], workspace: Workspace, progress: Progress
) -> None:
    """Leaves the crate's programs in `bin` of the workspace's content."""
    cargo, toolchain = _toolchain(progress)
    compiled = 0

    def relay(line: str) -> None:
        nonlocal compiled
        if line.lstrip().startswith("Compiling "):
            compiled += 1
            progress(f"{label}: building it with Cargo, which takes minutes (crate {compiled})")

    progress(f"{label}: fetching its crates")
    environment = {
        **toolchain,
        "CARGO_TARGET_DIR": str(workspace.scratch / "target"),
        "CARGO_TERM_COLOR": "never",
        "CARGO_INCREMENTAL": "0",
        # Debug information would take gigabytes, and much of the time.
        "CARGO_PROFILE_DEV_DEBUG": "0",
    }
    options = ["--locked", "--no-track", "--root", str(workspace.content)]
    command = [str(cargo), "install", *arguments, *options]
    result = run_tool(command, workspace, environment=environment, on_line=relay)
    if result.exit_code != 0:
        raise TargetUnavailable(
            f"Cargo cannot build {label}: {result.cause} (details in {workspace.log})"
        )


def _toolchain(progress: Progress) -> tuple[Path, dict[str, str]]:
    """Cargo, and the variables that make it use the compilers that belong to it."""
    if (cargo := shutil.which("cargo")) and is_at_least(["rustc", "--version"], _OLDEST_RUST):
        return Path(cargo).absolute(), {}
    programs = _CONDA_RUST.provision(progress) / "bin"
    return programs / "cargo", {
        "RUSTC": str(programs / "rustc"),
        "PATH": os.pathsep.join([str(programs), *os.get_exec_path()]),
    }
