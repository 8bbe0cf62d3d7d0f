"""Builds Nisshi, a Kafka-compatible broker that keeps all its data in S3, from its crate."""

import platform
import sys
from pathlib import Path

from tiercheck.infra.provision.cache import CacheEntry, Progress
from tiercheck.infra.provision.rust import cargo_install

NISSHI_VERSION = "0.8.1"

# Only the engine for object stores, and no optimisation: the whole would build many times longer.
_ARGUMENTS = (
    f"nisshi@{NISSHI_VERSION}",
    "--debug",
    "--no-default-features",
    "--features=dynostore",
)
_ENTRY = CacheEntry(
    f"Nisshi {NISSHI_VERSION}", " ".join([*_ARGUMENTS, sys.platform, platform.machine()])
)
_PROGRAM = Path("bin", "nisshi")


def find_nisshi() -> Path | None:
    """From the cache. Downloads nothing."""
    content = _ENTRY.find()
    return content / _PROGRAM if content else None


def provision_nisshi(progress: Progress) -> Path:
    """The program, built on first use."""
    content = _ENTRY.ensure(
        lambda workspace: cargo_install(_ENTRY.label, _ARGUMENTS, workspace, progress), progress
    )
    return content / _PROGRAM
