"""From a server.properties and the command line to what a node needs in order to start."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from tiercheck.config.properties import read_properties
from tiercheck.errors import UsageError
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.config.catalogue import BROKER_SETTINGS, BROKER_SYNONYMS, has_effect
from tiercheck_reference.config.placeholders import has_placeholder
from tiercheck_reference.config.remote_store import RemoteStore, remote_store
from tiercheck_reference.config.rules import check_broker_defaults
from tiercheck_reference.config.setting import InvalidSetting, folder_setting

LOOPBACK = "127.0.0.1"

# Someone who starts the broker without a file wants to watch it tier and compact.
_WITHOUT_A_FILE = {
    "remote.log.storage.system.enable": "true",
    "remote.log.manager.task.interval.ms": "1000",
    "log.retention.check.interval.ms": "1000",
    "log.cleaner.backoff.ms": "1000",
    "group.initial.rebalance.delay.ms": "0",
}
_PLUGIN_PREFIX = "rsm.config."
_PLUGIN_PREFIX_SETTING = "remote.log.storage.manager.impl.prefix"
_ENDPOINT = re.compile(r"([\w-]+)://(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]*)):([0-9]{1,5})")
_EVERY_INTERFACE = ("0.0.0.0", "::")
_SECURED_PROTOCOLS = ("SSL", "SASL_PLAINTEXT", "SASL_SSL")


class Endpoint(NamedTuple):
    name: str
    host: str
    port: int

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Startup:
    static: Mapping[str, str]  # only the settings that the broker knows
    node_id: int
    listeners: Sequence[Endpoint]
    advertised: Sequence[Endpoint]
    data_folder: Path
    store: RemoteStore | None  # None while tiering is off
    zookeeper_keys: Sequence[str]
    keys_without_effect: Sequence[str]
    further_log_folders: Sequence[Path] = ()
    metrics_listeners: Sequence[Endpoint] = ()  # one for each node

    def advertised_for(self, bound: Endpoint) -> Endpoint:
        for endpoint in self.advertised:
            if endpoint.name == bound.name:
                return endpoint._replace(port=endpoint.port or bound.port)
        return bound._replace(host=LOOPBACK) if bound.host in _EVERY_INTERFACE else bound


def load_startup(file: Path | None, overrides: Sequence[str]) -> Startup:
    given = dict(_WITHOUT_A_FILE) if file is None else {}
    origins = {}
    for key, found in (read_properties(file) if file is not None else {}).items():
        given[key], origins[key] = found.value, f"{file}, line {found.line}"
    for override in overrides:
        key, equals, value = (part.strip() for part in override.partition("="))
        if not key or not equals:
            raise UsageError("--override takes KEY=VALUE")
        given[key], origins[key] = value, "--override"
    if unfilled := [key for key, value in given.items() if has_placeholder(key, value)]:
        raise UsageError(
            "; ".join(f"{origins[key]}: {key} has an unfilled placeholder" for key in unfilled)
        )
    try:
        return interpret(given, file.parent if file else Path())
    except InvalidSetting as error:
        as_written = error.name.replace(_PLUGIN_PREFIX, _plugin_prefix(given), 1)
        for key in (as_written, *BROKER_SYNONYMS.get(error.name, ())):
            if key in origins:
                subject = "" if key == error.name else f"{key}: "
                raise UsageError(f"{origins[key]}: {subject}{error}") from error
        raise UsageError(str(error)) from error


def interpret(given: Mapping[str, str], settings_folder: Path = Path()) -> Startup:
    given = _with_usual_plugin_prefix(given)
    config = BrokerConfig(given)
    check_broker_defaults(config)
    store = remote_store(given, settings_folder, os.environ)
    used = store.keys_with_effect if store else ()
    ignored = sorted(key for key in given if not (has_effect(key) or key in used))
    data_folder, *further_log_folders = _log_folders(config)
    return Startup(
        static={key: value for key, value in given.items() if key in BROKER_SETTINGS},
        node_id=_node_id(config),
        listeners=_client_listeners(config),
        advertised=_endpoints(config, "advertised.listeners"),
        data_folder=data_folder,
        further_log_folders=further_log_folders,
        store=store,
        zookeeper_keys=[key for key in ignored if key.startswith("zookeeper.")],
        keys_without_effect=[key for key in ignored if not key.startswith("zookeeper.")],
        metrics_listeners=list(map(_metrics_listener, config.items("metrics.listeners"))),
    )


def _plugin_prefix(given: Mapping[str, str]) -> str:
    return given.get(_PLUGIN_PREFIX_SETTING) or _PLUGIN_PREFIX


def _with_usual_plugin_prefix(given: Mapping[str, str]) -> dict[str, str]:
    prefix = _plugin_prefix(given)
    return {
        (_PLUGIN_PREFIX + key.removeprefix(prefix) if key.startswith(prefix) else key): value
        for key, value in given.items()
        if key != _PLUGIN_PREFIX_SETTING
    }


def _node_id(config: BrokerConfig) -> int:
    for name in ("node.id", "broker.id"):
        if config.is_set(name) and config.integer(name) >= 0:
            return config.integer(name)
    return 1


def _endpoints(config: BrokerConfig, setting: str) -> list[Endpoint]:
    endpoints: dict[str, Endpoint] = {}
    for item in filter(None, config.items(setting)):
        match = _ENDPOINT.fullmatch(item)
        if match is None or int(match[4]) > 65535:
            raise InvalidSetting(setting, f"takes NAME://HOST:PORT, not {item!r}")
        name = match[1].upper()
        if name in endpoints:
            raise InvalidSetting(setting, f"names {name} twice")
        endpoints[name] = Endpoint(name, match[2] or match[3] or LOOPBACK, int(match[4]))
    return list(endpoints.values())


def _metrics_listener(item: str) -> Endpoint:
    match = _ENDPOINT.fullmatch(item if "://" in item else f"http://{item}")
    if match is None or int(match[4]) > 65535 or match[1].lower() != "http":
        raise InvalidSetting("metrics.listeners", f"takes HOST:PORT, not {item!r}")
    return Endpoint("metrics", match[2] or match[3] or LOOPBACK, int(match[4]))


def _client_listeners(config: BrokerConfig) -> list[Endpoint]:
    names = config.items("controller.listener.names") or ("CONTROLLER",)
    for_controller = {name.upper() for name in names}
    listeners = [
        each for each in _endpoints(config, "listeners") if each.name not in for_controller
    ]
    if not listeners:
        raise InvalidSetting("listeners", "has no listener for clients")
    protocols = dict(
        item.upper().replace(" ", "").split(":")
        for item in config.items("listener.security.protocol.map")
    )
    for listener in listeners:
        if (protocol := protocols.get(listener.name, listener.name)) in _SECURED_PROTOCOLS:
            raise InvalidSetting("listeners", f"asks for {protocol}, but only PLAINTEXT is served")
    return listeners


def _log_folders(config: BrokerConfig) -> list[Path]:
    if not config.is_set("log.dirs"):
        return [folder_setting("log.dir", config.text("log.dir"))]
    folders = [folder_setting("log.dirs", each) for each in config.items("log.dirs") if each]
    if not folders:
        raise InvalidSetting("log.dirs", "must name a folder")
    for one, other in permutations(folders, 2):
        if one.resolve().is_relative_to(other.resolve()):
            raise InvalidSetting("log.dirs", f"has {one} twice, or within {other}")
    return folders
