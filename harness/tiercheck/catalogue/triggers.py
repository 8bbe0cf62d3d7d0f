"""What brings each of Kafka's defects about, how to avoid it, and the script that repeats it."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import msgspec

from tiercheck.catalogue.files import decode_shipped

_SCRIPTS = files(__package__) / "scripts"
_COMMON_SCRIPT = "broker.sh"


class Trigger(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The head of triggers.toml explains each field."""

    reaches: tuple[str, ...]
    event: str
    workaround: str
    steps: tuple[str, ...] = ()


class UnloadablePlugin(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A plugin that is known not to load on some releases of Kafka."""

    plugin: str  # its class
    versions: str
    problem: str


class _TriggersFile(msgspec.Struct, forbid_unknown_fields=True):
    trigger: dict[str, Trigger]
    unloadable: tuple[UnloadablePlugin, ...]


@cache
def load_triggers() -> Mapping[str, Trigger]:
    """By the ID of the known issue that is no variant."""
    return decode_shipped("triggers.toml", _TriggersFile).trigger


def unloadable_plugins() -> tuple[UnloadablePlugin, ...]:
    """Those that an upgrade would break."""
    return decode_shipped("triggers.toml", _TriggersFile).unloadable


def scripted_findings() -> list[str]:
    """Those that Kafka's own tools can repeat."""
    names = (each.name for each in _SCRIPTS.iterdir() if each.name != _COMMON_SCRIPT)
    return sorted(name.removesuffix(".sh") for name in names)


def script_of(finding: str) -> str:
    """The whole script, or nothing if the finding has none."""
    if finding not in scripted_findings():
        return ""
    return f"{(_SCRIPTS / _COMMON_SCRIPT).read_text('utf-8')}\n{_own_part(finding)}"


def steps_of(finding: str) -> tuple[str, ...]:
    """The steps that repeat it, which are the comments of its script if it has one."""
    if finding not in scripted_findings():
        return load_triggers()[finding].steps
    return tuple(line[2:] for line in _own_part(finding).splitlines() if line.startswith("# "))


def _own_part(finding: str) -> str:
    return (_SCRIPTS / f"{finding}.sh").read_text("utf-8")
