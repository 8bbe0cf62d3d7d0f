"""kfake and Nisshi. Each is a target file, with a program that tiercheck provides."""

import os
import re
from abc import abstractmethod
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from tiercheck.catalogue.model import KnownIssue
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.config.user_toml import read_toml
from tiercheck.errors import UsageError
from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.kfake import KFAKE_VERSION, provision_kfake
from tiercheck.infra.provision.nisshi import NISSHI_VERSION, provision_nisshi
from tiercheck.stores.kinds import DEFAULT_STORE
from tiercheck.targets.base import Target, TargetOptions
from tiercheck.targets.target_file.description import FORMAT, Description
from tiercheck.targets.target_file.target import DescribedTarget

_FOLDER = Path(__file__).parent
_STEERING_VARIABLE = re.compile(
    r"(AWS|OTEL|GROUP)_\w+|(HTTPS?|ALL)_PROXY|CLUSTER_ID|SCHEMA_REGISTRY", re.ASCII | re.IGNORECASE
)


class ProvisionedTarget(DescribedTarget):
    """Runs the file NAME.toml beside this module, so it is surveyed as a user's broker is."""

    def __init__(self, options: TargetOptions) -> None:
        if options.version not in (None, self.version):
            raise UsageError(
                f"the target {self.name} builds only version {self.version}; "
                "to run another, name its program in a target file"
            )
        self._describe(program=self.name)
        if options.store not in (DEFAULT_STORE, *self.stores):
            raise UsageError(f"the target {self.name} cannot use the store {options.store}")
        if options.mutant is not None:
            raise UsageError(f"the target {self.name} has no mutants")

    @abstractmethod
    def provision(self, progress: Progress) -> Path:
        """Returns the broker's program, which it builds on first use."""

    def prepare(self, progress: Progress) -> None:
        """Builds the program, and puts its path in the file's command."""
        self._describe(program=str(self.provision(progress)))
        super().prepare(progress)

    def known_issues(self) -> tuple[KnownIssue, ...]:
        """Returns those that ship in the catalogue under the target's name."""
        return Target.known_issues(self)

    def listed_issues(self) -> tuple[KnownIssue, ...]:
        """Returns the catalogue's entries for the target, whatever their versions."""
        return Target.listed_issues(self)

    def _describe(self, *, program: str) -> None:
        path = _FOLDER / f"{self.name}.toml"
        described = read_toml(path, Description, what="a target file", newest_format=FORMAT)
        assert described.command is not None
        start = [*_without_inherited_variables(described.command.environment), program]
        run = (*(word.replace("${", "$${") for word in start), *described.command.run[1:])
        command = replace(described.command, run=run)
        whole = replace(described, name=self.name, version=self.version, command=command)
        super().__init__(whole, _FOLDER, load_catalogue())


def _without_inherited_variables(own: Collection[str]) -> list[str]:
    """The user's variables could turn telemetry on, or name a real store, account or proxy."""
    inherited = (name for name in os.environ if _STEERING_VARIABLE.fullmatch(name))
    unsets = "".join(f"unset '{name}';" for name in inherited if name not in own)
    return ["/bin/sh", "-c", f'{unsets}exec "$@"', "sh"]


class KfakeTarget(ProvisionedTarget):
    """franz-go's broker for tests, which compacts and expires records but does not tier them."""

    name = "kfake"
    version = KFAKE_VERSION

    def provision(self, progress: Progress) -> Path:
        """Builds it with Go."""
        return provision_kfake(progress)


class NisshiTarget(ProvisionedTarget):
    """A broker that keeps all its data in S3, for which MinIO stands in."""

    name = "nisshi"
    version = NISSHI_VERSION

    def provision(self, progress: Progress) -> Path:
        """Builds it with Cargo."""
        return provision_nisshi(progress)
