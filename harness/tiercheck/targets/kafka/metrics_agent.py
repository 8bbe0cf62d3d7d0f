"""Prometheus's JMX exporter, as an agent that serves Kafka's metrics on loopback."""

import json
from pathlib import Path

from packaging.version import Version

from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.java import Jdk
from tiercheck.infra.provision.maven import Artifact, resolve_jars
from tiercheck.wire.metrics import TOPIC_LABEL, Metric

_AGENT = Artifact("io.prometheus.jmx", "jmx_prometheus_javaagent", "1.0.1", exclusions=("*:*",))
# These are attributes of one MBean. Every other metric is an MBean of its own.
_ATTRIBUTES = (Metric.COPY_THROTTLE_MS, Metric.FETCH_THROTTLE_MS)
# Later releases have it in both domains, which would count twice.
_MOVED, _MOVED_IN, _EARLIER_DOMAIN = (
    Metric.QUEUED_READS,
    "4.2",
    "org.apache.kafka.storage.internals.log",
)


def provision_agent(jdk: Jdk, progress: Progress) -> Path:
    """Returns the agent's jar, which is fetched unless the cache has it."""
    (jar,) = resolve_jars(f"JMX exporter {_AGENT.version}", [_AGENT], jdk, progress)
    return jar


def agent_option(jar: Path, address: str, folder: Path, release: str) -> str:
    """Writes the agent's rules into the folder, and returns the JVM's option for this HOST:PORT."""
    rules = folder / "metrics.yaml"
    content = {
        "includeObjectNames": sorted({_object_name(metric, release) for metric in Metric}),
        "rules": list(map(_rule, Metric)),
    }
    rules.write_text(json.dumps(content, indent=1))  # JSON is also YAML
    # The JVM runs in that folder, and a whole path could hold the colon that parts the arguments.
    return f"-javaagent:{jar}={address}:{rules.name}"


def _object_name(metric: Metric, release: str) -> str:
    domain, _, kind = metric.mbean.partition(":")
    if metric in _ATTRIBUTES:
        return metric.mbean
    if metric is _MOVED and Version(release) < Version(_MOVED_IN):
        domain = _EARLIER_DOMAIN
    return f"{domain}:{kind},name={metric},*"


def _rule(metric: Metric) -> dict[str, object]:
    kind = metric.mbean.partition(":")[2]
    rule: dict[str, object] = {"name": metric.series, "type": "GAUGE"}
    if metric in _ATTRIBUTES:
        return rule | {"pattern": f"<{kind}><>{metric}:"}
    if metric.is_counter:
        rule["type"] = "COUNTER"
    attribute = "Count" if metric.is_counter else "Value"
    others = "(?:, topic=([^>]+))?(?:, logDirectory=([^>]+))?"
    labels = {TOPIC_LABEL: "$1", "folder": "$2"}
    return rule | {"pattern": f"<{kind}, name={metric}{others}><>{attribute}:", "labels": labels}
