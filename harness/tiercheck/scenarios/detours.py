"""Steers a search round a defect that keeps its scenarios from showing anything else."""

from collections import Counter

from msgspec.structs import replace

from tiercheck.history.anomalies import registered_kinds
from tiercheck.history.events import Created
from tiercheck.scenarios import steps
from tiercheck.scenarios.drawing.demands import drawn_settings
from tiercheck.scenarios.drawing.opening import Opening
from tiercheck.scenarios.played import PlayedScenario
from tiercheck.scenarios.steps import Scenario

_NEEDED_BY_POWER_LOSS = "flush.messages"
_SEVERAL_PARTITIONS = "several partitions"


class Detours:
    """The kinds of step and the drawn settings that later scenarios go without.

    Both are called features here, and are known by a step's name or as `SETTING=VALUE`.
    """

    def __init__(self, opening: Opening, *, may_lack_settings: bool = False) -> None:
        """With `may_lack_settings`, a broker that refuses a drawn setting is spared it."""
        self.avoided: dict[str, str] = {}  # the reason, by feature
        self._opening = opening
        self._may_lack_settings = may_lack_settings
        self._harmless: Counter[str] = Counter()  # in how many unblocked scenarios each was

    def blocker_of(self, played: PlayedScenario) -> str | None:
        """The requirement whose breach keeps this scenario from counting towards a pass."""
        if played.plain_causes:  # which hide whether the tiered or compacted topic would do right
            return played.plain_causes[0]
        kinds = registered_kinds()
        for violation in played.new:
            requirement = violation.requirement or ""
            is_included = requirement.partition("-")[0] in self._opening.includes
            if kinds[violation.kind].blocks or is_included:
                return requirement
        known = (violation for _, violation in played.known if kinds[violation.kind].blocks)
        causes = [*played.new, *known] if played.abandoned else []
        return causes[-1].requirement if causes else None

    def apply(self, scenario: Scenario) -> Scenario:
        """The drawn scenario without what is avoided. Its opening stays whole."""
        opened = len(self._opening.steps)
        body = (step for step in scenario.steps[opened:] if step.name not in self.avoided)
        scenario = replace(scenario, steps=(*scenario.steps[:opened], *body))
        if _SEVERAL_PARTITIONS in self.avoided:
            scenario = replace(scenario, partitions=1, other_topics=())
        is_avoided = not self.avoided.keys().isdisjoint(self._drawn_settings(scenario))
        return self.with_opening_settings(scenario) if is_avoided else scenario

    def with_opening_settings(self, scenario: Scenario) -> Scenario:
        """The scenario without the settings that were drawn for it."""
        kept = {k: v for k, v in scenario.settings.items() if k == _NEEDED_BY_POWER_LOSS}
        settings = {**self._opening.settings, **kept}
        others = tuple(replace(topic, settings=settings) for topic in scenario.other_topics)
        return replace(scenario, settings=settings, other_topics=others)

    def note_unblocked(self, scenario: Scenario) -> None:
        """Takes a scenario that counted, whose features are therefore less suspect."""
        self._harmless.update(self._features(scenario))

    def avoid_refused_settings(self, played: PlayedScenario) -> bool:
        """Whether a topic of the scenario was never created, and a drawn setting may be why."""
        drawn = self._drawn_settings(played.scenario)
        is_created = any(not isinstance(event, Created) for event in played.history.events)
        if is_created or not played.abandoned or not drawn or not self._may_lack_settings:
            return False
        self.avoided[min(drawn, key=self._harmless.__getitem__)] = "the broker refuses it"
        return True

    def avoid_cause_of(self, played: PlayedScenario, requirement: str) -> None:
        """Avoids the one feature of a blocked scenario that has least often done no harm."""
        scenario, of_opening = played.scenario, {step.name for step in self._opening.steps}
        last_step = played.history.events[-1].step if played.abandoned else 0
        ended_at = scenario.steps[last_step - 1].name if last_step else None

        def rank(feature: str) -> tuple[bool, bool, int]:
            return feature != ended_at, feature in of_opening, self._harmless[feature]

        if suspects := [each for each in self._features(scenario) if each not in self.avoided]:
            self.avoided[min(suspects, key=rank)] = f"it leads to a breach of {requirement}"

    def _features(self, scenario: Scenario) -> list[str]:
        names = (step.name for step in scenario.steps if not isinstance(step, steps.Write))
        several = [_SEVERAL_PARTITIONS] * (scenario.partition_count > 1)
        return [*dict.fromkeys(names), *self._drawn_settings(scenario), *several]

    def _drawn_settings(self, scenario: Scenario) -> list[str]:
        drawn = (drawn_settings(topic.settings, self._opening) for topic in scenario.topics)
        return list(dict.fromkeys(f"{k}={v}" for each in drawn for k, v in each.items()))
