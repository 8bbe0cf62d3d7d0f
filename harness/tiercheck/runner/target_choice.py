"""Which target a run's options name."""

import os
from importlib import resources
from pathlib import Path

from tiercheck.catalogue.requirements import Catalogue
from tiercheck.errors import UsageError, unknown_name
from tiercheck.runner.options import BOOTSTRAP_FLAGS, RunOptions
from tiercheck.targets.base import Target, find_target, target_names


def is_target_file(spec: str) -> bool:
    name = spec.strip()
    return name.lower().endswith(".toml") or os.sep in name or name.lower() in shipped_files()


def shipped_files() -> dict[str, Path]:
    folder = Path(str(resources.files("tiercheck.targets"))) / "files"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def choose_target(options: RunOptions, catalogue: Catalogue) -> Target:
    if options.bootstrap is not None:
        _refuse(options, ("target", "store", "mutant"), "does not go with --bootstrap")
        return _running_cluster(options, options.bootstrap, catalogue)
    _refuse(options, BOOTSTRAP_FLAGS, "needs --bootstrap; a target file has keys of its own for it")
    spec = "reference" if options.target is None else options.target
    if not is_target_file(spec):
        if (name := spec.partition(":")[0].strip()).lower() not in target_names():
            unknown = unknown_name("target", name, [*target_names(), *shipped_files()])
            raise UsageError(f"{unknown}, or give a .toml file")
        return find_target(spec, store=options.store or "dir", mutant=options.mutant)
    _refuse(options, ("store", "mutant"), "does not go with a target file, which says all")
    from tiercheck.targets.target_file.target import target_of_file  # slow to import

    return target_of_file(shipped_files().get(spec.strip().lower(), Path(spec)), catalogue)


def _running_cluster(options: RunOptions, bootstrap: str, catalogue: Catalogue) -> Target:
    from tiercheck.targets.external.contact import parse_bootstrap
    from tiercheck.targets.external.leftovers import DEFAULT_PREFIX
    from tiercheck.targets.target_file.description import Description, RunningCluster
    from tiercheck.targets.target_file.target import DescribedTarget

    def literal(value: object) -> str:
        return str(value or "").replace("${", "$${")

    cluster = RunningCluster(
        (literal(bootstrap),),
        literal(options.client_config),
        literal(DEFAULT_PREFIX if options.topic_prefix is None else options.topic_prefix),
        options.replication_factor,
    )
    host, port = parse_bootstrap(bootstrap)[0]
    described = Description(
        f"{host[:50]}:{port}",
        like=literal(options.like),
        has=tuple(options.has or ()),
        lacks=tuple(options.lacks or ()),
        cluster=cluster,
    )
    return DescribedTarget(described, Path(), catalogue)


def _refuse(options: RunOptions, names: tuple[str, ...], why: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise UsageError(f"--{name.replace('_', '-')} {why}")
