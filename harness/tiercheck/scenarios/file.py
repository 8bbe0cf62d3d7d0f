"""Scenario files."""

from pathlib import Path

import msgspec

from tiercheck.config.user_files import read_text
from tiercheck.errors import UsageError
from tiercheck.scenarios.steps import FORMAT, OLDEST_FORMAT, Scenario

MAX_FILE_BYTES = 1024 * 1024
_ALWAYS_SAVED = ("format", "seed", "nodes", "settings")


class _ScenarioEnvelope(msgspec.Struct):
    format: int
    steps: object


def format_scenario(scenario: Scenario) -> str:
    """Puts each step on a line, so that the file is easy to read and to cut down by hand."""

    def compact(value: object) -> str:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()

    steps = ",\n".join(f"    {compact(step)}" for step in scenario.steps)
    fields, usual = msgspec.structs.asdict(scenario), Scenario(steps=())
    head = "".join(
        f'  "{name}": {compact(value)},\n'
        for name, value in fields.items()
        if name in _ALWAYS_SAVED or (name != "steps" and value != getattr(usual, name))
    )
    return f'{{\n{head}  "steps": [\n{steps}\n  ]\n}}\n'


def read_scenario(path: Path) -> Scenario:
    """Reads a scenario as people save it, or raises a `UsageError` that names the cause."""
    text = read_text(path, max_bytes=MAX_FILE_BYTES, what="a scenario")
    try:
        document = _tidied(msgspec.json.decode(text))
        version = msgspec.convert(document, _ScenarioEnvelope, strict=False).format
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a scenario: {error}") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is damaged, or is not JSON: {error}") from error
    if not OLDEST_FORMAT <= version <= FORMAT:
        advice = "; upgrade tiercheck" if version > FORMAT else f'; write "format": {FORMAT}'
        known = f"{OLDEST_FORMAT} and {FORMAT}"
        raise UsageError(f"{path} has format {version}, and this release reads {known}{advice}")
    try:
        return msgspec.convert(document, Scenario, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a valid scenario: {error}") from error


def _tidied(value: object, *, is_setting: bool = False) -> object:
    """Every word of the format is in lower case, and a setting may be typed without quotes."""
    match value:
        case dict():
            pairs = ((key.strip().lower(), item) for key, item in value.items())
            return {k: _tidied(item, is_setting=is_setting or k == "settings") for k, item in pairs}
        case list():
            return [_tidied(item) for item in value]
        case str():
            return "".join(value.split()).lower() if "," in value else value.strip().lower()
        case float() if value.is_integer():
            return _tidied(int(value), is_setting=is_setting)
        case int() | float() if is_setting:
            return str(value).lower()
    return value
