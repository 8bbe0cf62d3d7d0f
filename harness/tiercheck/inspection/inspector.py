"""Reads a broker's file, and puts its explanation and its findings together."""

from pathlib import Path

from tiercheck.catalogue.conditions import ClusterFacts, Settings
from tiercheck.catalogue.exposure import exposure
from tiercheck.config.properties import Property
from tiercheck.errors import UsageError
from tiercheck.inspection.broker_file import BrokerFile
from tiercheck.inspection.explanation import explain
from tiercheck.inspection.mistakes.broker import broker_mistakes, controller_mistakes, unused_plugin
from tiercheck.inspection.mistakes.classes import misplaced_jars, wrong_classes
from tiercheck.inspection.mistakes.keys import key_mistakes
from tiercheck.inspection.mistakes.plugin import plugin_mistakes
from tiercheck.inspection.mistakes.reading import reading_mistakes
from tiercheck.inspection.model import Inspection, InspectionFinding
from tiercheck.inspection.readings import read_twice

# The rules take a config provider's reference for a value that is set and not known.
_WITHHELD = "${broker:withheld}"


def inspect_file(path: Path, *, brokers: int | None = None, kafka: str | None = None) -> Inspection:
    """`brokers` is the size of the cluster, which no broker's file states. With the release
    `kafka`, it also lists the known defects that can reach the broker.

    The explanation tells what Kafka would load. The settings are judged as they were meant, so that
    one stray character gives one finding and hides no other.
    """
    readings = read_twice(path, brokers)
    file = readings.meant
    findings = [*key_mistakes(file), *wrong_classes(file)]
    is_misspelt = any(each.kind == "misspelt-key" for each in findings)
    if not is_misspelt and not any(map(file.is_known, file.properties)):
        raise UsageError(
            f"{path} holds no setting of a Kafka broker. Inspect the file that is given to "
            "kafka-server-start.sh."
        )
    findings += reading_mistakes(readings)
    if file.is_controller_only:
        findings += controller_mistakes(file)
    elif file.tiering is False:
        findings += unused_plugin(file)
    else:
        findings += [*broker_mistakes(file), *misplaced_jars(file), *plugin_mistakes(file)]
    findings.sort(key=lambda each: (each.severity, each.line is None, each.line or 0))
    if readings.wide_encoding:
        explanation = {"Tiering": ["Off: Kafka finds no setting at all in this file."]}
    else:
        explanation = explain(readings.loaded)
    judged = {each.line for each in findings}
    # By line, since a key that we do not know may be a stray part of a secret.
    if lines := sorted(
        found.line
        for key, found in file.properties.items()
        if not file.is_known(key) and found.line not in judged
    ):
        listed = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"
        explanation["Not judged"] = [f"Keys that are not Apache Kafka's, on {listed}."]
    return Inspection(
        file=str(path),
        tiering=readings.loaded.tiering,
        explanation=explanation,
        findings=findings,
        kafka_version=kafka,
        exposure=exposure(kafka, _facts_in(readings.loaded), None) if kafka else None,
    )


def inspect_live(settings: Settings, brokers: int) -> list[InspectionFinding]:
    """Applies the rules to what DescribeConfigs shows of a running broker."""
    values = {key: settings.values[key] for key in settings.own}
    file = BrokerFile(
        {key: Property(_WITHHELD if value is None else value, 0) for key, value in values.items()},
        brokers,
    )
    findings = [each for each in key_mistakes(file) if each.kind == "misspelt-key"]
    if file.tiering is False:
        return [*findings, *unused_plugin(file)]
    findings += [*wrong_classes(file), *broker_mistakes(file)]
    # A broker that shows none of the plugin's keys may simply not list them.
    shows_plugin = any(key.startswith(file.rsm) for key in values)
    return [*findings, *(plugin_mistakes(file) if shows_plugin else ())]


def _facts_in(file: BrokerFile) -> ClusterFacts:
    settings = Settings({key: file.text(key) for key in file.properties})
    return ClusterFacts((settings,), file.brokers, file.plugin_class, file.tiering)
