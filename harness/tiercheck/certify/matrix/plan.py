"""The cells that a command asks for, checked before anything is downloaded or started."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from tiercheck.certify.options import CertifyOptions
from tiercheck.certify.set_up import SetUp
from tiercheck.certify.store import named_backend
from tiercheck.errors import UsageError
from tiercheck.stores.kinds import BACKENDS, DEFAULT_STORE

_MOST_CELLS = 200


class PlannedCell(NamedTuple):
    """One certification."""

    name: str
    settings: str
    options: CertifyOptions


def plan_rows(
    options_with: Callable[..., CertifyOptions],
    releases: Sequence[str],
    samples: Sequence[str | None],
    configs: Sequence[Path | None],
    stores: Sequence[str],
) -> list[list[PlannedCell]]:
    """A row for each file of settings on each store that it can use, newest release first."""
    if len(releases) * len(samples) * len(configs) * max(1, len(stores)) > 10 * _MOST_CELLS:
        raise _too_many()
    rows: list[list[PlannedCell]] = []
    used: set[str] = set()
    for sample, config in product(samples, configs):
        options = options_with(sample=sample, config=config, kafka=releases[0], store=None)
        label = " with ".join(
            filter(None, (sample and f"the sample on {sample}", config.name if config else None))
        )
        fitting = [store for store in stores if _fits(store, options)]
        if stores and not fitting:
            raise UsageError(
                f"the placeholders of {label or 'the plugin'} fit no --store that is given"
            )
        used.update(fitting)
        for store in fitting or [""]:
            text = f"{label}, on {Path(store).name}" if store and len(fitting) > 1 else label
            parts = (
                sample,
                config and config.stem,
                store and len(fitting) > 1 and Path(store).stem,
            )
            slug = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(map(str, filter(None, parts))))[:60]
            cells = [replace(options, store=store or None, kafka=release) for release in releases]
            SetUp(cells[0], lambda notice: None)  # it reads the files
            cells.sort(key=lambda each: Version(each.kafka), reverse=True)
            start = f"{len(rows) + 1}-{slug.strip('-') or 'plugin'}"
            rows.append([PlannedCell(f"{start}-kafka-{c.kafka}", text or "none", c) for c in cells])
    if unused := [store for store in stores if store not in used]:
        raise UsageError(f"no settings have the placeholders of --store {unused[0]}")
    if len(rows) * len(releases) > _MOST_CELLS:
        raise _too_many()
    return rows


def _fits(store: str, options: CertifyOptions) -> bool:
    backend = named_backend(options.storage_settings(lambda notice: None))
    kind = store.lower() if store.lower() in BACKENDS else "minio"  # a file describes an S3 store
    return kind == (backend.name if backend else DEFAULT_STORE)


def _too_many() -> UsageError:
    return UsageError(f"a matrix may have at most {_MOST_CELLS} combinations")
