"""Builds fake-gcs-server, an emulator of Google Cloud Storage."""

import platform
import sys
from pathlib import Path

from tiercheck.infra.provision.cache import CacheEntry, Progress, Workspace
from tiercheck.infra.provision.go import GoBuild

FAKE_GCS_VERSION = "1.56.1"

_PROGRAM = "fake-gcs-server"
_MODULE = f"github.com/fsouza/{_PROGRAM}@v{FAKE_GCS_VERSION}"
_OLDEST_GO = "1.26"
_REMEDY = f"put Go {_OLDEST_GO} or later on PATH, and let it reach a module proxy"
_ENTRY = CacheEntry(
    f"{_PROGRAM} {FAKE_GCS_VERSION}", f"{_MODULE} {sys.platform} {platform.machine()}"
)


def find_fake_gcs() -> Path | None:
    """From the cache. Downloads nothing."""
    content = _ENTRY.find()
    return content / _PROGRAM if content else None


def provision_fake_gcs(progress: Progress) -> Path:
    """The program, built on first use."""

    def build(workspace: Workspace) -> None:
        GoBuild(_ENTRY.label, _OLDEST_GO, _REMEDY).run(["install", _MODULE], workspace, progress)

    return _ENTRY.ensure(build, progress) / _PROGRAM
