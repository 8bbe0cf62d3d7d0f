"""Finds the Toxiproxy server, or builds it with Go: conda-forge has no package of it."""

import platform
import shutil
import sys
from pathlib import Path

from tiercheck.infra.provision.cache import CacheEntry, Progress, Workspace
from tiercheck.infra.provision.go import GoBuild

TOXIPROXY_VERSION = "2.11.0"

_PROGRAM = "toxiproxy-server"
_REMEDY = f"install Toxiproxy and put {_PROGRAM} on PATH"
_PACKAGE = f"github.com/Shopify/toxiproxy/v2/cmd/server@v{TOXIPROXY_VERSION}"
_ENTRY = CacheEntry(
    f"Toxiproxy {TOXIPROXY_VERSION}", f"{_PACKAGE} {sys.platform} {platform.machine()}"
)
_BUILD = GoBuild(_ENTRY.label, oldest_go="1.23", remedy=_REMEDY)


def find_toxiproxy() -> Path | None:
    """From PATH or the cache. Downloads nothing."""
    if server := shutil.which(_PROGRAM):
        return Path(server).absolute()
    content = _ENTRY.find()
    return content / _PROGRAM if content else None


def provision_toxiproxy(progress: Progress) -> Path:
    def build(workspace: Workspace) -> None:
        _BUILD.run(["install", _PACKAGE], workspace, progress)
        (workspace.content / "server").rename(workspace.content / _PROGRAM)

    return find_toxiproxy() or _ENTRY.ensure(build, progress) / _PROGRAM
