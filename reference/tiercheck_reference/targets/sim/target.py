"""Registers the simulation as a target."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from tiercheck.target_api import HarnessError, ManagedCluster, Simulator, Site, Testbed, UsageError
from tiercheck_reference.mutants.registry import all_mutants
from tiercheck_reference.targets.node_channel import NODE_CONTROLS
from tiercheck_reference.targets.reference import ReferenceTarget
from tiercheck_reference.targets.sim.simulation import HANDLE, simulated_testbed

# `config` is left out, since its caches would make a branch depend on earlier scenarios.
PACKAGES = tuple(
    f"tiercheck_reference.{name}"
    for name in ("api", "cluster", "coordinators", "log", "server", "tiering")
)


class SimTarget(ReferenceTarget):
    """The reference broker in virtual time, for scenarios and stress."""

    name = "sim"
    stores = ("dir",)  # a real server cannot run in virtual time

    def simulator(self, work_folder: Path) -> Simulator:
        arguments = {}
        if self.options.mutant is not None:
            self._patch_ran_files.append(work_folder / "sim.patch-ran")
            arguments = {"mutant": self.options.mutant, "patch_ran": str(self._patch_ran_files[-1])}
        offered = replace(HANDLE, controls=HANDLE.controls | NODE_CONTROLS)
        return Simulator(offered, f"{__name__}:{open_testbed.__name__}", arguments, PACKAGES)

    def upgrade_from(self, older: str) -> None:
        raise UsageError("--upgrade-from: sim cannot be upgraded; use --target reference")

    def cluster(self, site: Site) -> ManagedCluster:
        raise HarnessError("sim plays scenarios, and has no cluster for a fixed check")


@contextmanager
def open_testbed(
    seed: int, *, nodes: int = 1, mutant: str | None = None, patch_ran: str = ""
) -> Iterator[Testbed]:
    with ExitStack() as stack:
        if mutant is not None:
            stack.callback(all_mutants()[mutant].apply(on_call=cache(Path(patch_ran).touch)))
        yield stack.enter_context(simulated_testbed(seed, nodes))
