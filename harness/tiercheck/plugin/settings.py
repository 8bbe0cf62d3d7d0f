"""A plugin's settings: reading them, filling them in, and telling which may be shown."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import msgspec

from tiercheck.config.placeholders import placeholders_in, substitute, variable_name, variable_value
from tiercheck.config.properties import Property, read_properties
from tiercheck.config.scrubbing import REDACTED
from tiercheck.config.secret import Secret, mentions_a_secret, names_a_secret, words_of
from tiercheck.config.secret_search import GAP, SHORTEST_DISTINCT, is_a_switch, secrets_in
from tiercheck.errors import UsageError
from tiercheck.stores.kinds import KEY_PREFIX_PLACEHOLDERS, SERVED_BACKENDS

RSM_PREFIX = "rsm.config."
RLMM_PREFIX = "rlmm.config."
STORE_PLACEHOLDERS = tuple(name for backend in SERVED_BACKENDS for name in backend.placeholders)
PLACEHOLDERS = (*STORE_PLACEHOLDERS, "scratch", "cache")

_BROKER_KEY = re.compile(r"remote\.log\..+|log\.dirs?|listeners|(node|broker)\.id")
_CACHE_FOLDER_KEY = re.compile(
    r".*cache(.*[._-])?(path|dir|directory|directories|folder|root|location)s?", re.I
)
# These three see a key as its words.
_FOLDER_KEY = re.compile(r"(dir|directory|directories|folder)s?$")
_WORKING_KEY = re.compile(r"\b(te?mp(dir|orary)?|staging|spool|spill|buffer|prefetch|download)s?\b")
_INPUT_KEY = re.compile(
    r"\b(conf|config|configuration|home|libs?|native|class|classpath|jars?|plugins?|ca|certs?|ssl"
    r"|tls|keys?|keystore|truststore|keytabs?|credentials?|secrets?|prefix|remote|ur[il]|endpoint)\b"
)
_CHOICE_KEY = re.compile(r"(.*\.)?(region|backend|codec|algorithm|mode|format|type|class)")
_PLAIN_VALUE = re.compile(r"true|false|-?\d{1,12}|", re.I)
_CLASS_NAME = re.compile(r"([a-z][a-z0-9_]*\.)+[A-Z][A-Za-z0-9$]*")
_CHOICE = re.compile(r"[a-z0-9-]{1,14}|[A-Z0-9_]{1,14}")
_OWN_PLACEHOLDER = re.compile(r"\$\{(" + "|".join(PLACEHOLDERS) + r")\}(/[a-z/-]{0,16})?")
# A plugin may print a part of a value alone, and what is not shown whole is not shown in parts.
_PART = re.compile(r"""["']([^"']+)["']|=([^\s;&"',]{8,})""")
# A line of a key in Base64 becomes a setting's name where the line before it lacks a backslash.
_STRAY_LINE = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]{20,}")
_SHORTEST_TELLING = 12  # a shorter secret may be a word that a log holds by chance


class PluginSettings(msgspec.Struct, frozen=True):
    """A plugin's settings before their placeholders are filled in. Any may be a secret."""

    templates: dict[str, Secret] = {}  # without the prefix
    environment: dict[str, Secret] = {}  # the variables that they name

    def keys_with(self, *placeholders: str) -> list[str]:
        """Return the keys of the settings that hold any of these placeholders."""
        return [
            key
            for key, template in self.templates.items()
            if set(placeholders).intersection(placeholders_in(template.revealed))
        ]

    def address_keys(self) -> list[str]:
        """Return the keys of the settings that hold the address of a store of ours."""
        return self.keys_with(*(name for each in SERVED_BACKENDS for name in each.addresses))

    def key_prefix_keys(self) -> list[str]:
        """Return the keys of the settings that take the prefix of the plugin's keys from us."""
        return self.keys_with(*KEY_PREFIX_PLACEHOLDERS)

    def filled(self, value_of: Callable[[str], str]) -> dict[str, Secret]:
        """Returns the settings with their variables, and the rest from `value_of`, filled in."""

        def value(name: str) -> str:
            return self.environment[name].revealed if name in self.environment else value_of(name)

        return {
            key: Secret(substitute(template.revealed, value))
            for key, template in self.templates.items()
        }

    def shown(self) -> dict[str, str]:
        """Only values of a kind that cannot be a secret."""
        return {
            key: template.revealed if _may_show(key, template.revealed) else REDACTED
            for key, template in sorted(self.templates.items())
            if not _is_stray(key, template.revealed)
        }

    def hidden(self) -> list[Secret]:
        """What must reach no output: whatever is not shown, whole and in its parts."""
        unshown = [
            text
            for key, shown in self.shown().items()
            if shown == REDACTED
            for value in self._pieces_of(key)
            for text in (value, *map("".join, _PART.findall(value)))
            if len(text) >= SHORTEST_DISTINCT and not is_a_switch(text)
        ]
        unshown += [key for key, value in self.templates.items() if _is_stray(key, value.revealed)]
        return [*map(Secret, unshown), *self._secrets()]

    def credentials(self) -> list[Secret]:
        """Those that a plugin is wrong to print, by the name of their key or of their part."""
        return [each for each in self._secrets() if len(each.revealed) >= _SHORTEST_TELLING]

    def _secrets(self) -> list[Secret]:
        named = [
            pair
            for key in self.templates
            for pair in ((key, self._with_gaps(key)), *self._variables_of(key))
        ]
        return list(dict.fromkeys(each for pair in named for each in secrets_in(*pair)))

    def _variables_of(self, key: str) -> list[tuple[str, str]]:
        return [
            (f"env.{variable_name(name)}", self.environment[name].revealed)
            for name in placeholders_in(self.templates[key].revealed)
            if name in self.environment
        ]

    def _pieces_of(self, key: str) -> list[str]:
        variables = (value for _, value in self._variables_of(key))
        return [*variables, *self._with_gaps(key).split(GAP)]

    def _with_gaps(self, key: str) -> str:
        """Our own placeholders leave gaps in a value, since they differ from check to check."""
        alone = PluginSettings({key: self.templates[key]}, self.environment)
        return alone.filled(lambda name: GAP)[key].revealed


def parse_settings(values: Mapping[str, str]) -> PluginSettings:
    """Takes settings that tiercheck wrote itself, which name no variable."""
    return PluginSettings({key: Secret(value) for key, value in values.items()})


def literally(values: Mapping[str, Secret]) -> dict[str, Secret]:
    """Returns templates that give these values, whatever they hold."""
    return {key: Secret(value.revealed.replace("${", "$${")) for key, value in values.items()}


def system_properties(jvm_options: Iterable[str]) -> dict[str, Secret]:
    """Returns what the -D options among these set."""
    pairs = (each[2:].partition("=") for each in jvm_options if each.startswith("-D"))
    return {name: Secret(value) for name, _, value in pairs}


def read_settings(
    path: Path, prefix: str, notice: Callable[[str], None], *, takes_bare_keys: bool = True
) -> PluginSettings:
    """`prefix` is the broker's for this kind of plugin."""
    properties = read_properties(path)
    if takes_bare_keys and any(map(_BROKER_KEY.fullmatch, properties)):
        takes_bare_keys = not any(key.startswith((RSM_PREFIX, RLMM_PREFIX)) for key in properties)
        if not takes_bare_keys:
            notice(f"{path.name} is a broker's file, so only its {prefix}* settings are used")
    chosen: dict[str, Property] = {}
    for key, found in properties.items():
        is_bare = not key.lower().startswith((RSM_PREFIX, RLMM_PREFIX))
        if key.lower().startswith(prefix) or (is_bare and takes_bare_keys):
            name = key if is_bare else key[len(prefix) :]
            if (other := chosen.setdefault(name, found)).value != found.value:
                raise UsageError(
                    f"{path}, lines {other.line} and {found.line}: {name} is set both with and"
                    f" without {prefix}, to different values"
                )
    templates: dict[str, Secret] = {}
    environment: dict[str, Secret] = {}
    named = {name for found in chosen.values() for name in placeholders_in(found.value)}
    is_store_ours = any(backend.container_placeholder in named for backend in SERVED_BACKENDS)
    for key, found in chosen.items():
        environment |= _variables(found.value, where=f"{path}, line {found.line}: {key}")
        templates[key] = Secret(found.value)
        value = PluginSettings({key: templates[key]}, environment)._with_gaps(key)
        if _is_cache_folder(key, found.value) or _is_working_folder(key, value, is_store_ours):
            # A plugin may empty its cache as it starts, and a cold instance must have none.
            templates[key] = Secret("${cache}/" + re.sub(r"[^a-z]+", "-", key.lower())[-16:])
            if not set(placeholders_in(found.value)) & {"scratch", "cache"}:
                notice(f"{key} is replaced by a scratch folder, as it may be a live broker's")
    return PluginSettings(templates, environment)


def _variables(template: str, *, where: str) -> dict[str, Secret]:
    variables = {}
    for name in placeholders_in(template):
        if variable_name(name):
            variables[name] = Secret(variable_value(name, where, may_be_empty=True))
        elif name not in PLACEHOLDERS:
            # Without its name, which may be part of a password.
            valid = ", ".join(f"${{{each}}}" for each in (*PLACEHOLDERS, "env.NAME"))
            raise UsageError(
                f"{where} has an unknown placeholder; there are {valid}. Write $${{ for a plain ${{"
            )
    return variables


def _is_cache_folder(key: str, value: str) -> bool:
    if _CACHE_FOLDER_KEY.fullmatch(key):
        return not _PLAIN_VALUE.fullmatch(value)
    return "cache" in key.lower() and (value.startswith("/") or "scratch" in placeholders_in(value))


def _is_working_folder(key: str, value: str, is_store_ours: bool) -> bool:
    """If tiercheck gives the store, a local folder can only be a cache, or something to read."""
    words, path = words_of(key), value.removeprefix("file://")
    if not path.startswith("/") or path == "/" or os.path.isfile(path):  # noqa: PTH113 - never raises
        return False
    is_folder = bool(_FOLDER_KEY.search(words)) or os.path.isdir(path)  # noqa: PTH112
    may_be_written = is_store_ours and is_folder and not _INPUT_KEY.search(words)
    return may_be_written or "cache" in words or bool(_WORKING_KEY.search(words))


def _is_stray(key: str, template: str) -> bool:
    return template in ("", "=") and bool(_STRAY_LINE.fullmatch(key))


def _may_show(key: str, template: str) -> bool:
    if _OWN_PLACEHOLDER.fullmatch(template):
        return True
    if names_a_secret(key) or (mentions_a_secret(key) and template.isdecimal()):
        return False
    if _CHOICE_KEY.fullmatch(key) and (
        _CHOICE.fullmatch(template) or _CLASS_NAME.fullmatch(template)
    ):
        return True
    return bool(_PLAIN_VALUE.fullmatch(template))
