"""What a target file's `[metrics]` and `[upgrade]` mean."""

import re
from collections.abc import Iterable

import urllib3
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from tiercheck.config.user_toml import nearest
from tiercheck.errors import UsageError
from tiercheck.kafka.cluster_handle import MetricsSource, Series
from tiercheck.targets.target_file.description import Description, MetricsTable
from tiercheck.wire.metrics import Metric

_OLDER_VERSION = re.compile(r"(?<!\$)\$\{ *upgrade_from *\}", re.IGNORECASE)
_SERIES = re.compile(r"[A-Za-z_:][\w:]*(\{.*\})?", re.ASCII)
_WAYS = {"command": "run", "container": "image", "kafka": "home"}


def metrics_source(table: MetricsTable, urls: Iterable[str]) -> MetricsSource:
    """`urls` are the table's, filled in for each node. Raises `UsageError`."""
    return MetricsSource(tuple(map(_checked_url, urls)), series_in(table), table.topic_label)


def series_in(table: MetricsTable) -> dict[Metric, Series] | None:
    """The series that the file names, or None if the broker uses Kafka's. Raises `UsageError`."""
    by_name, found = {metric.lower(): metric for metric in Metric}, {}
    for name, text in table.names.items():
        if (metric := by_name.get(name.strip().lower())) is None:
            raise UsageError(
                f"metrics.names.{name} is no metric that a check reads; "
                f"the nearest is {nearest(name, tuple(Metric))}"
            )
        if metric in found:
            raise UsageError(f"metrics.names has {metric} twice")
        found[metric] = _series(name, text.strip())
    return found or None


def before_the_upgrade(described: Description, version: str) -> Description:
    """The same broker, but started as `[upgrade]` says. Raises `UsageError`."""

    def filled(text: str) -> str:
        return _OLDER_VERSION.sub(lambda _: version.strip().replace("${", "$${"), text)

    if (upgrade := described.upgrade) is None:
        raise UsageError(
            "--upgrade-from needs a broker that tiercheck starts, and in its target file an "
            "[upgrade] table that says how to start the older release"
        )
    way = next(name for name in _WAYS if getattr(described, name))
    own = getattr(upgrade, _WAYS[way])
    start = {_WAYS[way]: filled(own) if isinstance(own, str) else tuple(map(filled, own))}
    started = {way: replace(getattr(described, way), **start)}
    if started[way] == getattr(described, way):
        raise UsageError(
            f"with --upgrade-from {version}, [upgrade] starts the same broker as [{way}], "
            "so nothing would be upgraded"
        )
    return replace(described, **started, like=filled(upgrade.like), version="", upgrade=None)


def check_tables(described: Description) -> None:
    """Raises `UsageError` if either table does not fit the rest of the file."""
    if metrics := described.metrics:
        series_in(metrics)
        if not metrics.url or (len(metrics.url) > 1 and not described.cluster):
            raise UsageError("metrics.url is one URL, or for a [cluster] one for each broker")
    if upgrade := described.upgrade:
        if described.cluster:
            raise UsageError("upgrade is for a broker that tiercheck starts, not for a [cluster]")
        way = next(name for name in _WAYS if getattr(described, name))
        if [key for key in _WAYS.values() if getattr(upgrade, key)] != [_WAYS[way]]:
            raise UsageError(f"beside [{way}], [upgrade] needs {_WAYS[way]}, and no other start")


def _series(name: str, text: str) -> Series:
    try:
        if _SERIES.fullmatch(text):
            (family,) = text_string_to_metric_families(f"{text} 0")
            return Series(family.samples[0].name, family.samples[0].labels)
    except ValueError:
        pass
    raise UsageError(
        f'metrics.names.{name} must name a series, as in uploads_total or uploads{{result="ok"}}'
    )


def _checked_url(text: str) -> str:
    try:
        url = urllib3.util.parse_url(text.strip())
    except urllib3.exceptions.LocationParseError:
        url = urllib3.util.Url()
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError("metrics.url must begin with http:// or https://, and name a host")
    if url.auth:
        raise UsageError("metrics.url cannot hold a user or a password")
    return str(url.url)
