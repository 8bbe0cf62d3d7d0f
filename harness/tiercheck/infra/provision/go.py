"""Runs Go: the machine's, or conda-forge's if there is none that is new enough."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tiercheck.errors import TargetUnavailable
from tiercheck.infra.provision.cache import Progress, Workspace
from tiercheck.infra.provision.conda import CondaPackage
from tiercheck.infra.provision.tools import is_at_least, run_tool


@dataclass(frozen=True)
class GoBuild:
    """Builds one program, whose module may need a recent Go."""

    label: str
    oldest_go: str
    remedy: str
    """How the user can do without this build, as an imperative."""

    def run(self, arguments: Sequence[str], workspace: Workspace, progress: Progress) -> None:
        """Runs `go` in the scratch folder. What it installs goes to the workspace's content."""
        go = self._go(progress)
        progress(f"{self.label}: building it with Go")
        environment = {"GOBIN": str(workspace.content), "CGO_ENABLED": "0", "GOWORK": "off"}
        result = run_tool([go, *arguments], workspace, environment=environment)
        if result.exit_code != 0:
            raise TargetUnavailable(
                f"Go cannot build {self.label}: {result.cause}; {self.remedy} "
                f"(details in {workspace.log})"
            )

    def _go(self, progress: Progress) -> Path:
        if (go := shutil.which("go")) and is_at_least([go, "version"], self.oldest_go):
            return Path(go).absolute()
        package = CondaPackage("Go", f"go-nocgo >={self.oldest_go}", remedy=self.remedy)
        return package.provision(progress) / "bin" / "go"
