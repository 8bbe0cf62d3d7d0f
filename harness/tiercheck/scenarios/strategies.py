"""Draws whole scenarios. Each uses a random subset of the kinds of step and of the edges of records
(swarm testing), so that rare things meet often, and no one kind crowds out the rest.

Hypothesis draws one seed for the scenario and one for each phrase. A draw of its own for every
field would cost more than playing the step, and `reduce` shrinks fields better.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import get_args

from hypothesis import strategies as st
from msgspec.structs import replace

from tiercheck.checks.cluster import DAY_MS, HOUR_MS, MINUTE_MS, YEAR_MS
from tiercheck.history.policy import Policy
from tiercheck.scenarios import steps
from tiercheck.scenarios.drawing.demands import AllowedSteps, Demand, admits
from tiercheck.scenarios.drawing.opening import (
    COMPACTED_TOPIC,
    SWITCH_TO_TIERED,
    TIERED_TOPIC,
    Kind,
    Opening,
)
from tiercheck.scenarios.drawing.phrases import Phrase, phrases_around
from tiercheck.scenarios.drawing.records import (
    RecordDraws,
    Strain,
    aged,
    draw_strains,
    for_a_producer,
    segment_bytes_for,
)
from tiercheck.scenarios.drawing.single_steps import StepDraws
from tiercheck.scenarios.drawing.topics import TopicDraws
from tiercheck.scenarios.steps import Scenario, Step, TopicSetup

__all__ = [
    "COMPACTED_TOPIC",
    "SWITCH_TO_TIERED",
    "TIERED_TOPIC",
    "AllowedSteps",
    "Kind",
    "Opening",
    "admits",
    "draw_phrase",
    "draw_scenario",
    "scenarios",
]

# Each scenario has one of these for its retention and its lags, and dates its records around it.
_LIMITS_MS = (HOUR_MS, HOUR_MS, 20 * MINUTE_MS, 20 * MINUTE_MS, 90_000, 30 * DAY_MS)
# How likely a kind is to be among a scenario's, beside 1 for the others. Those with 0 are in every
# scenario, or come with the step that they end or show.
_WEIGHTS: dict[Kind, float] = {
    **dict.fromkeys((steps.Write, steps.Heal, steps.Rejoin, steps.Resume), 0),
    **dict.fromkeys((steps.Seal, steps.Evict, steps.Wait, steps.Idle, steps.Read), 0.4),
    **dict.fromkeys((steps.AskForMissing, steps.EndAgain, steps.DeleteGroup), 0.4),
    **dict.fromkeys((steps.ReadBothEnds, steps.ProbeEpochs, steps.CleanInternalTopics), 0.4),
    **dict.fromkeys((steps.Transact, steps.Reconfigure, steps.Expire, steps.Trim), 2),
    **dict.fromkeys((steps.ReconfigureBroker, steps.ListOffsets, steps.Fetch, steps.Clean), 2),
    steps.Fault: 5,
}
_OF_THE_STORE = (steps.Fault, steps.Evict, steps.Idle, steps.ReadBothEnds, steps.ProbeEpochs)
_KINDS_PER_SCENARIO = (2, 3, 3, 4, 5)
_PHRASE_SHARE = 0.7  # of the steps that are drawn with others around them
# Hypothesis also draws the literals of whatever modules are loaded, so that a seed would give other
# scenarios in another selection of checks. No literal lies in this range.
_SEEDS = st.integers(7**30, 7**30 + 2**20)
_STEPS_PER_PHRASE = 3  # on average
_DRAWS_FOR_A_PERMITTED_STEP = 5


@dataclass(frozen=True)
class _Swarm:
    """What all the phrases of one scenario are drawn from."""

    opening: Opening
    allowed_steps: AllowedSteps
    topics: Sequence[TopicSetup]
    strains: frozenset[Strain]
    limit_ms: int
    kinds: Sequence[Kind]

    def phrase(self, random: Random) -> Phrase:
        """A step, mostly among others, and all on one partition."""
        draws, kind = self._draws(random), random.choice(self.kinds)
        tries = (draws.of(kind) for _ in range(_DRAWS_FOR_A_PERMITTED_STEP))
        if (step := next(filter(self.allowed_steps.permits, tries), None)) is None:
            return ()
        phrases = phrases_around(step, draws, self.opening)
        phrase = random.choice(phrases) if phrases and random.random() < _PHRASE_SHARE else (step,)
        topic = random.choice([0, *range(len(self.topics))])
        return self._on(phrase, topic, random.randrange(self.topics[topic].partitions))

    def first_writes(self, random: Random) -> Phrase:
        """Gives the partitions that the opening leaves empty something to lose."""
        draws, filled = self._draws(random), list[Step]()
        for topic, setup in enumerate(self.topics):
            for partition in range(topic == 0, min(setup.partitions, 4)):
                evicts: Phrase = (steps.Seal(), steps.Evict()) if random.random() < 0.7 else ()
                filled += self._on((draws.write(), *evicts), topic, partition)
        return tuple(filled)

    def _draws(self, random: Random) -> StepDraws:
        topics = TopicDraws(random, self.opening, self.allowed_steps, self.limit_ms)
        return StepDraws(random, RecordDraws(random, self.strains, self.limit_ms), topics)

    def _on(self, phrase: Iterable[Step], topic: int, partition: int) -> Phrase:
        def placed(step: Step) -> Step:
            if isinstance(step, steps.OnPartition):
                return replace(step, topic=topic, partition=partition)
            return replace(step, topic=topic) if isinstance(step, steps.OnTopic) else step

        misfits = steps.NodeStep if self.opening.nodes == 1 else steps.OneNodeStep
        fitting = (step for step in phrase if not isinstance(step, misfits))
        return tuple(map(placed, filter(self.allowed_steps.permits, fitting)))


@st.composite
def scenarios(draw: st.DrawFn, opening: Opening, allowed_steps: AllowedSteps) -> Scenario:
    """Draws a scenario that begins with the opening and goes on with allowed steps."""
    seed = f"{draw(_SEEDS)}:{draw(_SEEDS)}"
    least, most = _phrase_counts(allowed_steps)
    phrase_seeds = draw(st.lists(_SEEDS, min_size=least, max_size=most))
    return _scenario(seed, phrase_seeds, opening, allowed_steps)


def draw_scenario(random: Random, opening: Opening, allowed_steps: AllowedSteps) -> Scenario:
    """The same as `scenarios`, without Hypothesis."""
    phrase_seeds = range(random.randint(*_phrase_counts(allowed_steps)))
    return _scenario(random.randbytes(8).hex(), phrase_seeds, opening, allowed_steps)


def draw_phrase(
    random: Random, opening: Opening, allowed_steps: AllowedSteps, scenario: Scenario
) -> Phrase:
    """Steps of any kind that suit the scenario's topics. `admits` must still judge the whole."""
    strains = draw_strains(random, allowed_steps.meets)
    if (segment_bytes_for(strains) or 0) > (scenario.segment_bytes or 0):
        strains = frozenset()
    kinds = _kinds(random, opening, allowed_steps, scenario.topics)
    if not all("flush.messages" in topic.settings for topic in scenario.topics):
        kinds = [kind for kind in kinds if kind is not steps.PowerLoss]
    parts = (scenario.topics, strains, random.choice(_LIMITS_MS), kinds)
    return _Swarm(opening, allowed_steps, *parts).phrase(random)


def _phrase_counts(allowed_steps: AllowedSteps) -> tuple[int, int]:
    least = -(-allowed_steps.min_steps // _STEPS_PER_PHRASE)
    return least, max(least, allowed_steps.max_steps // _STEPS_PER_PHRASE)


def _scenario(
    seed: str, phrase_seeds: Iterable[int], opening: Opening, allowed_steps: AllowedSteps
) -> Scenario:
    random = Random(seed)
    strains, limit_ms = draw_strains(random, allowed_steps.meets), random.choice(_LIMITS_MS)
    segment_bytes = segment_bytes_for(strains)
    if Demand.KAFKAS_DESIGN in allowed_steps.meets and random.random() < 0.12:
        segment_bytes = segment_bytes or random.choice([4097, 8192, 32_768, 32_768])
    topic_draws = TopicDraws(random, opening, allowed_steps, limit_ms)
    topics = topic_draws.topics(has_small_segments=segment_bytes is None)
    kinds = _kinds(random, opening, allowed_steps, topics)
    if steps.PowerLoss in kinds:
        topics = [replace(t, settings=t.settings | {"flush.messages": "1"}) for t in topics]
    scenario = Scenario(
        seed=random.getrandbits(16),
        nodes=opening.nodes,
        settings=topics[0].settings,
        partitions=topics[0].partitions,
        other_topics=tuple(topics[1:]),
        segment_bytes=segment_bytes,
        steps=_aged_opening(random, opening, topics[0].settings, limit_ms),
    )
    swarm = _Swarm(opening, allowed_steps, topics, strains, limit_ms, kinds)
    phrases = (swarm.phrase(Random(f"{seed}:{each}")) for each in phrase_seeds)
    most_steps = len(opening.steps) + allowed_steps.max_steps
    for phrase in (swarm.first_writes(random), *phrases):
        longer = replace(scenario, steps=(*scenario.steps, *phrase)[:most_steps])
        if admits(longer, opening, allowed_steps):  # some steps may not go together
            scenario = longer
    return scenario


def _kinds(
    random: Random, opening: Opening, allowed_steps: AllowedSteps, topics: Sequence[TopicSetup]
) -> list[Kind]:
    changes = [step.settings for step in opening.steps if isinstance(step, steps.Reconfigure)]
    policies = [Policy.of(each) for each in (*(topic.settings for topic in topics), *changes)]
    unfit = {*get_args(steps.NodeStep if opening.nodes == 1 else steps.OneNodeStep)}
    unfit |= allowed_steps.without
    if not any(policy.tiers for policy in policies):
        unfit.update(_OF_THE_STORE)
    if not any(policy.compacts for policy in policies):
        unfit.add(steps.Clean)
    optional = [kind for kind in get_args(Step) if kind not in unfit]
    weights = [_WEIGHTS.get(kind, 1) for kind in optional]
    chosen = random.choices(optional, weights, k=random.choice(_KINDS_PER_SCENARIO))
    if len(topics) > 1 or topics[0].partitions > 1:
        chosen += [steps.ReadAll, *[steps.Recreate] * (len(topics) > 1)]
    favoured = random.sample(list(opening.favours), min(2, len(opening.favours)))
    return [k for k in (steps.Write, *favoured, *chosen) if k not in allowed_steps.without]


def _aged_opening(
    random: Random, opening: Opening, settings: dict[str, str], limit_ms: int
) -> tuple[Step, ...]:
    """Retention and the cleaner stop at the first young segment, so they need an old beginning."""
    has_lag = "min.compaction.lag.ms" in settings
    if (opening.is_compacted and not has_lag) or random.random() > (0.8 if has_lag else 0.3):
        return tuple(opening.steps)
    by_ms = 2 * limit_ms if has_lag or random.random() < 0.5 else YEAR_MS

    def older(step: Step) -> Step:
        if not isinstance(step, steps.Write):
            return step
        records = aged(step.records, by_ms)
        return replace(step, records=for_a_producer(records) if step.idempotent else records)

    return tuple(map(older, opening.steps))
