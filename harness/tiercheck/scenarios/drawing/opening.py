"""How a property's scenarios begin."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tiercheck.checks.cluster import HOUR_MS
from tiercheck.kafka.cluster_handle import asks_for_tiering
from tiercheck.scenarios.steps import Step

Kind = type[Step]

TIERED_TOPIC = {"remote.storage.enable": "true", "local.retention.bytes": "1"}
COMPACTED_TOPIC = {"cleanup.policy": "compact", "delete.retention.ms": str(HOUR_MS)}
SWITCH_TO_TIERED = {"cleanup.policy": "delete", **TIERED_TOPIC}


@dataclass(frozen=True)
class Opening:
    """A drawn scenario may do nothing of interest, so each first reaches a witness."""

    settings: Mapping[str, str]
    steps: Sequence[Step]
    favours: Sequence[Kind] = ()  # kinds of step that every scenario may use
    nodes: Literal[1, 3] = 1
    # Areas whose requirements are all part of the property's promise, so that no scenario which
    # breaks one of them counts towards a pass.
    includes: Sequence[str] = ()

    @property
    def is_compacted(self) -> bool:
        """Whether its topic begins as a compacted one."""
        return "compact" in self.settings.get("cleanup.policy", "")

    @property
    def is_plain(self) -> bool:
        """Whether its topic begins neither tiered nor compacted."""
        return not self.is_compacted and not asks_for_tiering(self.settings)
