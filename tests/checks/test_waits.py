from itertools import count

import pytest

from tiercheck.outcomes import Inconclusive, PromiseBroken
from tiercheck.waiting.clock import ProxiedClock
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.waiting.nudges import nudging
from tiercheck.waiting.waits import Waits, at_least


class FakeClock:
    def __init__(self, oversleep_s=0.0):
        self.now_s = 0.0
        self.oversleep_s = oversleep_s

    def monotonic_s(self):
        return self.now_s

    def pause(self, seconds):
        self.now_s += seconds + self.oversleep_s


def waits(clock):
    return Waits(clock, Deadlines(background_s=10, prompt_s=1))


def test_a_met_condition_gives_its_value_and_becomes_a_witness():
    wait = waits(FakeClock())
    assert wait.until("it reaches 3", count().__next__, at_least(3)) == 3
    assert wait.witnesses == ["it reaches 3"]


def test_an_expired_precondition_is_inconclusive_and_shows_the_last_value():
    wait = waits(FakeClock())
    with pytest.raises(Inconclusive, match="until it rises; saw 7 after 10 s"):
        wait.until("it rises", lambda: 7, at_least(8))
    assert wait.witnesses == []


def test_an_expired_promise_is_a_violation():
    with pytest.raises(PromiseBroken) as raised:
        waits(FakeClock()).for_promise("stall", "it rises", lambda: 7, at_least(8), tier="remote")
    (violation,) = raised.value.violations
    assert (violation.kind, violation.fields) == ("stall", {"tier": "remote"})


def test_a_starved_harness_blames_no_broker():
    with pytest.raises(Inconclusive, match="short of CPU"):
        waits(FakeClock(oversleep_s=1)).for_promise("stall", "it rises", lambda: 7, at_least(8))


def test_a_precondition_that_expires_inside_a_promise_stays_inconclusive():
    wait = waits(FakeClock())
    with pytest.raises(Inconclusive, match="the cleaner runs"):
        wait.for_promise("stall", "it goes", lambda: wait.until("the cleaner runs", lambda: False))


def test_a_look_that_outlasts_the_deadline_is_followed_by_another():
    clock = FakeClock()

    def slow_look():
        began_s, clock.now_s = clock.now_s, clock.now_s + 60
        return began_s > 0

    assert waits(clock).until("it holds", slow_look)


def test_a_witness_that_does_not_hold_is_inconclusive():
    with pytest.raises(Inconclusive, match="could not show that the read was remote"):
        waits(FakeClock()).witness("the read was remote", False)


@pytest.mark.parametrize("needed", [0, 3])
def test_a_wait_is_nudged_only_as_often_as_it_takes(needed):
    wait, nudges = waits(FakeClock()), []
    observe = nudging(wait, nudges.__len__, lambda: nudges.append(wait.clock.now_s))
    assert wait.until("the work is done", observe, at_least(needed)) == needed
    assert [int(at_s / 1.25) for at_s in nudges] == list(range(1, needed + 1))


class LaggingClock(FakeClock, ProxiedClock):
    """The S3 proxy holds the broker up from the start until `until_s`."""

    def __init__(self, until_s):
        super().__init__()
        self.lag_s_since = lambda since_s: min(self.now_s, until_s) - since_s


def test_time_in_our_own_proxy_is_given_back_to_the_broker():
    clock = LaggingClock(until_s=8)
    waits(clock).for_promise("stall", "it is served", lambda: clock.now_s > 17)


def test_a_broker_that_stalls_after_a_short_lag_still_fails():
    with pytest.raises(PromiseBroken):
        waits(LaggingClock(until_s=2)).for_promise("stall", "it is served", lambda: False)


def test_a_proxy_that_lags_for_ever_blames_no_broker():
    clock = LaggingClock(until_s=1000)
    with pytest.raises(Inconclusive, match="short of CPU"):
        waits(clock).for_promise("stall", "it is served", lambda: False)
    assert clock.now_s < 21
