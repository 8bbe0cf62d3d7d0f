"""Installs Azurite, Microsoft's emulator of Azure Storage, with npm."""

import os
import shutil
from pathlib import Path

from tiercheck.errors import TargetUnavailable
from tiercheck.infra.provision.cache import CacheEntry, Progress, Workspace
from tiercheck.infra.provision.conda import CondaPackage
from tiercheck.infra.provision.tools import is_at_least, run_tool

AZURITE_VERSION = "3.37.0"

_PACKAGE = f"azurite@{AZURITE_VERSION}"
_BLOB_SERVICE = "node_modules/azurite/dist/src/blob/main.js"
_OLDEST_NODE = "20.0"  # it asks for 22, and its Blob service runs on this
_REMEDY = "put Node.js 20 or later and npm on PATH, and let npm reach a registry"
_ENTRY = CacheEntry(f"Azurite {AZURITE_VERSION}", _PACKAGE)
_QUIETLY = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--no-save")


def find_azurite() -> Path | None:
    """From the cache. Downloads nothing."""
    content = _ENTRY.find()
    return content / _BLOB_SERVICE if content else None


def provision_azurite(progress: Progress) -> tuple[Path, Path]:
    """Node.js and the script of the Blob service, installed on first use."""
    node, npm = _node_and_npm(progress)

    def install(workspace: Workspace) -> None:
        progress(f"{_ENTRY.label}: installing it with npm")
        path = {"PATH": os.pathsep.join((str(node.parent), os.environ.get("PATH", os.defpath)))}
        command = (npm, "install", *_QUIETLY, "--prefix", workspace.content, _PACKAGE)
        if (result := run_tool(command, workspace, environment=path)).exit_code != 0:
            raise TargetUnavailable(
                f"npm cannot install {_ENTRY.label}: {result.cause}; {_REMEDY} "
                f"(details in {workspace.log})"
            )

    return node, _ENTRY.ensure(install, progress) / _BLOB_SERVICE


def _node_and_npm(progress: Progress) -> tuple[Path, Path]:
    node, npm = shutil.which("node"), shutil.which("npm")
    if node and npm and is_at_least([node, "--version"], _OLDEST_NODE):
        return Path(node).absolute(), Path(npm).absolute()
    programs = CondaPackage("Node.js", "nodejs 22.*", remedy=_REMEDY).provision(progress) / "bin"
    return programs / "node", programs / "npm"
