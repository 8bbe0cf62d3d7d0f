"""The `variant` target: the broker with some variants, known only by what a target file can say."""

import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from msgspec import structs

from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.config.user_toml import convert_table
from tiercheck.target_api import ManagedCluster, MutantInfo, Site, Target, TargetOptions
from tiercheck.targets.target_file.description import Description
from tiercheck.targets.target_file.target import DescribedTarget
from tiercheck_reference.targets.reference import ReferenceTarget
from tiercheck_reference.variants.declaring import Variant
from tiercheck_reference.variants.registry import BASELINE, all_variants, combination, proof_line

_HOW_A_PRODUCT_STARTS = ("format", "container", "properties", "files")


class VariantTarget(DescribedTarget):
    """It goes through the survey like any product, and claims none of Kafka's design."""

    name = "variant"
    stores: tuple[str, ...] = ("minio",)

    def __init__(self, options: TargetOptions) -> None:
        options = replace(options, store="minio") if options.store == "dir" else options
        Target.__init__(self, options)  # refuses another store, and an unknown mutant
        variants = combination(options.version or "")
        names = "+".join(each.name for each in variants) or BASELINE
        run = [sys.executable, "-m", "tiercheck_reference.variants.launcher", names]
        run += ["${properties}", *(["--mutant", options.mutant] if options.mutant else [])]
        table = target_table(variants) | {"name": self.name, "command": {"run": run}}
        super().__init__(convert_table(table, Description), Path(), load_catalogue())
        self.options, self.version = options, names
        self._log_folders: set[Path] = set()

    @classmethod
    def variants(cls) -> Mapping[str, str]:
        """Returns the trait of each variant, by name."""
        baseline = {BASELINE: "The reference broker as it is, but met as an unknown product."}
        return baseline | {name: each.trait for name, each in all_variants().items()}

    @classmethod
    def mutants(cls) -> Mapping[str, MutantInfo]:
        """Returns the mutants of the reference broker, which go with any variant."""
        return ReferenceTarget.mutants()

    def mutant_info(self) -> MutantInfo | None:
        """Returns the chosen mutant, and whether a broker's log says that its patch has run."""
        if (name := self.options.mutant) is None:
            return None
        patch_ran = any(has_run(name, folder) for folder in self._log_folders)
        return structs.replace(self.mutants()[name], patch_ran=patch_ran)

    def cluster(self, site: Site) -> ManagedCluster:
        """Returns one node, not yet started."""
        self._log_folders.add(site.log_folder)
        return super().cluster(site)


def has_run(name: str, log_folder: Path) -> bool:
    """Whether a broker's log in the folder says that this variant's or mutant's patch has run."""
    line = proof_line(name).encode()
    return any(line in log.read_bytes() for log in log_folder.glob("*.log"))


def target_table(variants: Sequence[Variant]) -> dict[str, Any]:
    """The target file of a combination, without its command.

    A stand-in for a product gets that product's shipped file, with only its start replaced.
    """
    table = _toml(resources.files("tiercheck_reference.variants") / "plain.toml")
    for name in filter(None, (each.shipped_file for each in variants)):
        shipped = _toml(resources.files("tiercheck.targets") / "files" / f"{name}.toml")
        own = {key: value for key, value in shipped.items() if key not in _HOW_A_PRODUCT_STARTS}
        return own | {"properties": table["properties"]}
    for text in (text for each in variants for text in each.target_tables):
        for key, value in tomllib.loads(text).items():
            table[key] = table.get(key, {}) | value
    return table


def _toml(file: Any) -> dict[str, Any]:
    return tomllib.loads(file.read_text(encoding="utf-8"))
