"""The property suites' own openings, for measurements that run them without pytest."""

from msgspec.structs import replace

from tiercheck.scenarios.allowance import allowed_steps_for
from tiercheck_reference.targets.node_channel import NODE_CONTROLS
from tiercheck_reference.targets.sim.simulation import HANDLE
from tiercheck_suites.properties import (
    test_headline_promises,
    test_plain_topics,
    test_promises_across_tiers,
    test_replicas,
)


class _Collector:
    def __init__(self):
        self.openings = []

    def explore(self, opening, *floor):
        self.openings.append(opening)


def openings(nodes=1):
    if nodes > 1:
        return _openings_of(test_replicas)
    others = (test_promises_across_tiers, test_plain_topics)
    return headline_openings() + [each for module in others for each in _openings_of(module)]


def headline_openings():
    """Those that Kafka can play too."""
    return _openings_of(test_headline_promises)


def _openings_of(module):
    collector = _Collector()
    for name, check in vars(module).items():
        if name.startswith("test_"):
            check(collector)
    return collector.openings


def allowed_on_sim(opening):
    """What the suites draw from with this opening, on `sim`."""
    handle = replace(HANDLE, controls=HANDLE.controls | NODE_CONTROLS)
    return allowed_steps_for(handle, opening, is_simulated=True, is_long=True, follows_kafka=True)
