"""Builds a program around kfake, the Kafka-compatible broker that franz-go has for tests."""

import platform
import sys
from pathlib import Path

from tiercheck.infra.provision.cache import CacheEntry, Progress, Workspace
from tiercheck.infra.provision.go import GoBuild

# kfake has no releases, so this is the date of the commit that is pinned below.
KFAKE_VERSION = "2026.9.18"

_PROGRAM = "kfake"
_OLDEST_GO = "1.26"
_REMEDY = f"put Go {_OLDEST_GO} or later on PATH, and let it reach a module proxy"
_MODULE = f"""\
module {_PROGRAM}

go {_OLDEST_GO}.0

require (
	github.com/twmb/franz-go v1.22.0
	github.com/twmb/franz-go/pkg/kfake v0.0.0-20260918054303-01f206a7e32c
)
"""
_MAIN = Path(__file__).with_name("kfake_main.go")


def find_kfake() -> Path | None:
    """From the cache. Downloads nothing."""
    content = _entry().find()
    return content / _PROGRAM if content else None


def provision_kfake(progress: Progress) -> Path:
    """The program, built on first use."""
    entry = _entry()

    def build(workspace: Workspace) -> None:
        # Go ignores a module that lies directly in its temporary folder.
        module = workspace.scratch / _PROGRAM
        module.mkdir()
        (module / "go.mod").write_text(_MODULE, encoding="utf-8")
        (module / "main.go").write_bytes(_MAIN.read_bytes())
        go = GoBuild(entry.label, _OLDEST_GO, _REMEDY)
        go.run(["install", "-C", _PROGRAM, "-mod=mod", "-buildvcs=false", "."], workspace, progress)

    return entry.ensure(build, progress) / _PROGRAM


def _entry() -> CacheEntry:
    recipe = [_MODULE, _MAIN.read_text(encoding="utf-8"), sys.platform, platform.machine()]
    return CacheEntry(f"kfake {KFAKE_VERSION}", " ".join(recipe))
