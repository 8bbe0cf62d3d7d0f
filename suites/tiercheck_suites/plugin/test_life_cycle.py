"""Loading, configuring and closing a RemoteStorageManager."""

from collections import Counter

from tiercheck.api import expect, requirement
from tiercheck.plugin_api import Plugin, Secret, bundled_kafka_classes, get_logger

_INSTANCES = 5


def _certainly_required(plugin: Plugin) -> list[str]:
    """A folder may have a default, as a bucket or a container cannot."""
    return plugin.subject.settings.keys_with("s3.bucket", "azure.container", "gcs.bucket")


@requirement("RSM-01")
def test_it_loads_as_in_a_broker(plugin: Plugin) -> None:
    bundled = bundled_kafka_classes(plugin.subject)
    found = [f"{jar} has {len(names)}, such as {names[0]}" for jar, names in bundled.items()]
    expect(not found, "bundled-api", "no class of Kafka's API in its jars", "; ".join(found))
    plugin.unconstructed(plugin.jvm()).try_construct().expect_success()
    if "NOPLogger" in get_logger(plugin.jvm()).expect_success().logger:
        plugin.note("it bundles an SLF4J that finds no binding, so its log is lost")
    plugin.wait.witness("an instance was made, and cast to the broker's interface")


@requirement("RSM-02")
def test_streams_work_without_its_context_class_loader(plugin: Plugin) -> None:
    segment = plugin.stored()
    # A new JVM, in which no earlier read has loaded what a stream needs.
    plugin.open(plugin.own_jvm()).expect_whole(segment)
    plugin.wait.witness("the first streams of a JVM were read and closed under Kafka's loader")


@requirement("RSM-03")
def test_it_takes_the_settings_as_the_broker_passes_them(plugin: Plugin) -> None:
    manager, settings = plugin.unconfigured(plugin.jvm()), plugin.settings()
    manager.try_configure(settings).expect_success()
    with plugin.arranging():
        manager.expect_read(manager.copy(plugin.segment()))
    plugin.wait.witness(f"it works with {len(settings)} settings, broker.id as an Integer")


@requirement("RSM-04")
def test_a_missing_setting_is_named(plugin: Plugin) -> None:
    templates = plugin.subject.settings
    # Without its address a plugin would turn to some host of the real world.
    addresses = set(templates.address_keys())
    addresses |= {key for key, value in templates.filled(str).items() if "://" in value.revealed}
    keys = [key for key in templates.templates if key not in addresses]
    refusals = 0
    for key in keys:
        settings = plugin.settings()
        del settings[key]
        configured = plugin.unconfigured(plugin.jvm()).try_configure(settings)
        if configured.threw("java.lang.NoClassDefFoundError"):
            plugin.note(f"the default of {key} needs a class that the class path lacks")
        elif configured.thrown is not None:
            refusals += 1
            # A part of the plugin may know the key without its first words.
            told = " ".join(configured.thrown.messages)
            tail, last_word = ".".join(key.split(".")[-2:]), key.rpartition(".")[2]
            names = map(plugin.subject.scrubber().scrub, (key, tail, f'"{last_word}"'))
            if not any(name in told for name in names):
                raise configured.unexpected("unnamed-setting", f"without {key} to name that key")
        elif key in _certainly_required(plugin):
            raise configured.unexpected("late-refusal", f"without {key} to fail")
    plugin.wait.witness(f"{len(keys)} settings were left out in turn, and {refusals} were missed")


@requirement("RSM-04")
def test_no_secret_is_logged(plugin: Plugin) -> None:
    jvm = plugin.jvm()
    # An unknown key may be refused, but even the refusal must not show its value.
    canary: dict[str, Secret | int] = {"tiercheck.canary.password": jvm.canary}
    plugin.unconfigured(jvm).try_configure({**plugin.settings(), **canary})
    segment = plugin.stored()
    plugin.leader.try_fetch(segment)
    plugin.leader.start_delete(segment).outcome()
    plugin.leader.try_fetch(segment)
    jvm.catch_up_with_output()
    wanted = "no credential in its output or exceptions"
    expect(not jvm.has_shown_a_secret, "secret-logged", wanted, "one, redacted in the JVM's log")
    plugin.wait.witness("its output was searched for the credentials and a canary")


@requirement("RSM-35")
def test_close_keeps_what_is_stored(plugin: Plugin) -> None:
    segment = plugin.stored()
    with plugin.arranging():
        plugin.leader.expect_whole(segment)
    plugin.leader.try_close()
    plugin.cold().expect_whole(segment)
    plugin.wait.witness("a segment was read after the instance that copied it had closed")


@requirement("RSM-38")
def test_close_can_be_repeated_and_needs_no_configure(plugin: Plugin) -> None:
    plugin.stored()
    for manager in (plugin.leader, plugin.leader, plugin.unconfigured(plugin.jvm())):
        manager.try_close().expect_success()
    plugin.wait.witness("one instance was closed twice, and one without being configured")


@requirement("RSM-38")
def test_close_copes_with_calls_in_flight(plugin: Plugin) -> None:
    stored = plugin.stored(plugin.segment(4_000_000))
    copies = [plugin.segment(4_000_000) for _ in range(3)]
    files = [plugin.leader.lay_out(segment) for segment in copies]
    fetches = [plugin.leader.start_fetch(stored) for _ in range(3)]
    calls = [plugin.leader.start_copy(*each) for each in zip(copies, files, strict=True)]
    plugin.leader.try_close().expect_success()
    for fetch in fetches:
        fetch.outcome()
    for segment, call in zip(copies, calls, strict=True):
        if (copied := call.outcome()).thrown is None:
            plugin.cold().expect_whole(plugin.leader.finished(segment, copied))
    plugin.wait.witness("it was closed as three copies and three fetches began, and all ended")


@requirement("RSM-38")
def test_close_stops_its_threads(plugin: Plugin) -> None:
    jvm, segment = plugin.jvm(), plugin.stored()
    with plugin.arranging():
        plugin.leader.expect_whole(segment)  # threads that all instances share now exist
    before = jvm.resources().threads
    for _ in range(_INSTANCES):
        manager = plugin.open(jvm)
        with plugin.arranging():
            manager.expect_whole(manager.copy(plugin.segment()))
        manager.try_close()
    plugin.wait.for_promise(
        "leaked-threads",
        f"{_INSTANCES} closed instances leave fewer than a thread each",
        lambda: _beyond(before, jvm.resources().threads),
        lambda added: len(added) < _INSTANCES,
        within_s=plugin.wait.deadlines.prompt_s,
    )


def _beyond(before: tuple[str, ...], after: tuple[str, ...]) -> list[str]:
    return sorted((Counter(after) - Counter(before)).elements())
