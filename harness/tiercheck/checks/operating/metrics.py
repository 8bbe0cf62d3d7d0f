"""Reads the broker's metrics, and compares them with what the check knows to be true."""

from collections.abc import Callable, Mapping
from functools import partial
from math import isnan

import urllib3
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from tiercheck.checks.context import Context
from tiercheck.checks.log import Topic
from tiercheck.errors import TargetUnavailable
from tiercheck.kafka.cluster_handle import Control, MetricsSource, Series
from tiercheck.outcomes import FieldValue, NotRun, broken
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.waiting.waits import Expired
from tiercheck.wire.metrics import Metric

MAX_PAGE_BYTES = 64 * 1024 * 1024

_PAUSE_S = 0.1  # a page costs a broker far more than any request does
_ROUNDS_TO_CATCH_UP = 6

Reading = dict[Metric, float]
Bounds = tuple[float, float]


class Metrics:
    """`cluster.metrics`. It needs `Control.METRICS`.

    Without a `node`, a value is the sum over all nodes. Without a `topic`, it is the broker's own
    total. A series that is absent counts as 0, since Kafka makes each only when it is first used.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def read(self, *metrics: Metric, topic: Topic | None = None, node: int = 0) -> Reading:
        """The present values. The check is `not-run` if the target maps none to one of them."""
        self._context.require(Control.METRICS)
        source = self._context.handle.metrics
        assert source is not None
        wanted = {metric: _series_of(source, metric) for metric in metrics}
        reading = dict.fromkeys(metrics, 0.0)
        for url in source.urls[node - 1 : node] if node else source.urls:
            names = {series.name for series in wanted.values()}
            samples = scrape(url, names, self._context.wait.deadlines.silence_s)
            for metric, series in wanted.items():
                reading[metric] += _value(samples, series, source.topic_label, topic)
        return reading

    def expect(
        self,
        when: str,
        truth: Mapping[Metric, float | Bounds],
        *,
        topic: Topic | None = None,
        node: int = 0,
        **fields: FieldValue,
    ) -> None:
        """Fails the check with `wrong-metric` unless the metrics soon have these values at once.

        A pair gives the least and the greatest value. `when` names the moment, as in "after a
        restart". The violation's fields are `metric`, `when` and `answer`.
        """
        bounds = {m: v if isinstance(v, tuple) else (v, v) for m, v in truth.items()}
        wait, deadlines = self._context.wait, self._context.wait.deadlines

        def wrong_in(reading: Reading) -> list[Metric]:
            return [m for m, (least, most) in bounds.items() if not least <= reading[m] <= most]

        look = self._paced(lambda: self.read(*truth, topic=topic, node=node))
        condition = f"{', '.join(truth)} agreed with the truth {when}"
        within_s = deadlines.prompt_s + _ROUNDS_TO_CATCH_UP * deadlines.round_s
        try:
            wait.until(condition, look, lambda now: not wrong_in(now), within_s=within_s)
        except Expired as expired:
            if expired.starved or not isinstance(last := expired.last, dict):
                raise
            metric = wrong_in(last)[0]
            raise broken(
                "wrong-metric",
                expected=f"{metric} to be {_told(bounds[metric])} {when}",
                observed=f"{last[metric]:.0f} after {within_s:g} s",
                metric=str(metric),
                when=when,
                answer="too low" if last[metric] < bounds[metric][0] else "too high",
                **fields,
            ) from None

    def expect_served(self, when: str, *metrics: Metric) -> None:
        """Fails the check with `wrong-metric` unless the first node soon has each of these series.

        For a gauge that a broker always has and whose true value is 0.
        """
        self._context.require(Control.METRICS)
        source, wait = self._context.handle.metrics, self._context.wait
        assert source is not None
        for metric in metrics:
            look = partial(_is_served, source.urls[0], _series_of(source, metric), wait.deadlines)
            fields = {"metric": str(metric), "when": when, "answer": "absent"}
            promise, within_s = f"{metric} is served {when}", wait.deadlines.prompt_s
            wait.for_promise("wrong-metric", promise, look, bool, within_s=within_s, **fields)

    def _paced(self, look: Callable[[], Reading]) -> Callable[[], Reading]:
        pauses_s = iter([0.0])

        def paced() -> Reading:
            self._context.wait.clock.pause(next(pauses_s, _PAUSE_S))
            return look()

        return paced


def scrape(url: str, names: set[str], timeout_s: float) -> list[Sample]:
    """The page's samples of these names. Raises `TargetUnavailable`."""
    shown = urllib3.util.parse_url(url)._replace(auth=None, query=None).url
    try:
        with urllib3.PoolManager(timeout=timeout_s, retries=False) as pool:
            reply = pool.request("GET", url, preload_content=False)
            page = reply.read(MAX_PAGE_BYTES + 1)
    except urllib3.exceptions.HTTPError as error:
        cause = error.__cause__ or type(error).__name__
        raise TargetUnavailable(f"cannot read the metrics at {shown}: {cause}") from None
    if reply.status != 200:
        raise TargetUnavailable(f"the metrics at {shown} were answered with HTTP {reply.status}")
    if len(page) > MAX_PAGE_BYTES:
        raise TargetUnavailable(f"the metrics at {shown} have over {MAX_PAGE_BYTES >> 20} MiB")
    if "html" in reply.headers.get("Content-Type", ""):
        raise TargetUnavailable(f"{shown} serves a web page, and not Prometheus's text format")
    # The parser is slow, and a real broker's page is long.
    lines = page.decode(errors="replace").splitlines()
    ours = "\n".join(line for line in lines if line.startswith(tuple(names)))
    try:
        return [each for family in text_string_to_metric_families(ours) for each in family.samples]
    except ValueError as error:
        raise TargetUnavailable(f"{shown} does not serve Prometheus's format: {error}") from None


def _series_of(source: MetricsSource, metric: Metric) -> Series:
    if source.series is None:
        return Series(metric.series)
    if metric not in source.series:
        raise NotRun(f"the target file's [metrics.names] has no name for {metric}")
    return source.series[metric]


def _samples_of(series: Series, samples: list[Sample]) -> list[Sample]:
    labels = series.labels.items()
    return [each for each in samples if each.name == series.name and labels <= each.labels.items()]


def _is_served(url: str, series: Series, deadlines: Deadlines) -> bool:
    return bool(_samples_of(series, scrape(url, {series.name}, deadlines.silence_s)))


def _value(samples: list[Sample], series: Series, topic_label: str, topic: Topic | None) -> float:
    """A broker may serve a total beside its topics' series, or leave the sum to its readers."""
    own = _samples_of(series, samples)
    name = topic.name if topic else ""
    chosen = [sample for sample in own if sample.labels.get(topic_label, "") == name]
    if not chosen and topic is None:
        chosen = own
    return sum(sample.value for sample in chosen if not isnan(sample.value))


def _told(bounds: Bounds) -> str:
    least, most = bounds
    if most == float("inf"):
        return f"at least {least:.0f}"
    return f"{least:.0f}" if least == most else f"from {least:.0f} to {most:.0f}"
