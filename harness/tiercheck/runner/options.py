"""The options of a run, the same for `tiercheck run` and for plain pytest."""

import argparse
import secrets
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tiercheck.config.durations import parse_seconds
from tiercheck.errors import UsageError
from tiercheck.report.model import STRESS, RequirementResult, Shard
from tiercheck.runner.planning import shards
from tiercheck.stores.kinds import BACKENDS

PROFILES = ("quick", "full", STRESS)
BOOTSTRAP_FLAGS = (
    "bootstrap",
    "client_config",
    "topic_prefix",
    "replication_factor",
    "like",
    "has",
    "lacks",
)
TARGET_FLAGS = ("target", "store", "mutant", *BOOTSTRAP_FLAGS)
TEAM_FLAGS = ("suite", "catalogue")

_LONGEST_DURATION_H = 48
_STRESS_DURATION_S = 300
_LOWEST_RATE, _HIGHEST_RATE = 50, 100_000


@dataclass(frozen=True)
class RunOptions:
    target: str | None = None  # the reference, unless there is a `bootstrap`
    store: str | None = None  # the target's first
    mutant: str | None = None
    profile: str = "quick"
    only: str | None = None
    seed: int = field(default_factory=lambda: secrets.randbelow(1_000_000))
    out: Path | None = None
    allow_not_run: bool = False
    no_known_issues: bool = False
    duration: float = 0  # in seconds
    rate: int | None = None  # in records a second
    shard: Shard | None = None
    bootstrap: str | None = None
    client_config: Path | None = None
    topic_prefix: str | None = None
    replication_factor: int | None = None
    like: str | None = None
    has: Sequence[str] | None = None
    lacks: Sequence[str] | None = None
    suite: Sequence[Path] = ()
    catalogue: Sequence[Path] = ()
    corpus: Path | None = None
    keep_corpus: Path | None = None
    no_shipped_corpus: bool = False
    upgrade_from: str | None = None

    def __post_init__(self) -> None:
        if self.profile == STRESS and not self.duration:
            object.__setattr__(self, "duration", _STRESS_DURATION_S)
        if self.rate is not None and self.profile != STRESS:
            raise UsageError(f"--rate caps the load of --profile {STRESS}, and no other has one")

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> Self:
        given = {name: getattr(arguments, _destination(name), None) for name in _FLAGS}
        if given["shard"] is not None and given["seed"] is None:
            given["seed"] = shards.DEFAULT_SEED
        return cls(**{name: value for name, value in given.items() if value is not None})

    def repeat_command(self, target: str, result: RequirementResult, folder: Path) -> str:
        words = [] if self.bootstrap else ["--target", target]
        for name in TARGET_FLAGS[1:]:
            if (value := getattr(self, name)) is not None and (name, value) != ("store", "dir"):
                text = ",".join(value) if isinstance(value, list | tuple) else str(value)
                words += (f"--{name.replace('_', '-')}", text)
        if self.no_known_issues:
            words.append("--no-known-issues")
        deciding = next((c for c in result.checks if c.verdict is result.verdict), None)
        evidence = deciding.evidence if deciding else ()
        if saved := [
            name for name in evidence if name.endswith((".scenario.json", ".stress.json"))
        ]:
            return shlex.join(["tiercheck", "replay", str(folder / saved[0]), *words])
        # Without a deciding check, the verdict is that of a known issue whose check was left out.
        if (profile := self.profile if deciding else "full") != RunOptions.profile:
            words += ("--profile", profile)
        if profile == STRESS:
            words += ("--duration", f"{self.duration:g}s")
            words += ("--rate", str(self.rate)) if self.rate else ()
        words += [w for n in TEAM_FLAGS for path in getattr(self, n) for w in (f"--{n}", str(path))]
        words += ("--upgrade-from", self.upgrade_from) if self.upgrade_from else ()
        words += ("--corpus", str(self.corpus)) if self.corpus else ()
        words += ("--no-shipped-corpus",) if self.no_shipped_corpus else ()
        selection: tuple[str, ...] = ("--only", result.requirement, "--seed", str(self.seed))
        if profile == STRESS:  # the selection and the shard decide the plan of its load
            selection = selection[2:] + (("--only", self.only) if self.only else ())
            selection += ("--shard", f"{self.shard.index}/{self.shard.count}") if self.shard else ()
        return shlex.join(["tiercheck", "run", *words, *selection])


def duration_s(text: str) -> float:
    """Reads a flag's time. It needs a unit, since a bare 12 may as well mean hours."""
    try:
        return parse_seconds(text, repr(text), longest_h=_LONGEST_DURATION_H)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**53:  # what any JSON reader can hold
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2**53 - 1")
    return int(text)


def _rate(text: str) -> int:
    is_number = text.isdecimal() and len(text) <= len(str(_HIGHEST_RATE))
    if not is_number or not _LOWEST_RATE <= int(text) <= _HIGHEST_RATE:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a whole number of records a second "
            f"from {_LOWEST_RATE} to {_HIGHEST_RATE}"
        )
    return int(text)


_FLAGS: dict[str, dict[str, Any]] = {
    "target": {
        "metavar": "NAME[:VERSION]|FILE",
        "help": "a target file, or a name from `tiercheck list --targets` (default: reference)",
    },
    "bootstrap": {"metavar": "HOST:PORT", "help": "a cluster that is already running"},
    "client_config": {
        "type": Path,
        "metavar": "FILE",
        "help": "its TLS and SASL settings: a client.properties of Java or librdkafka",
    },
    "topic_prefix": {
        "metavar": "PREFIX",
        "help": "of all that the run creates (default: tiercheck)",
    },
    "replication_factor": {"type": int, "metavar": "N", "help": "default: the cluster's own"},
    "like": {"metavar": "kafka:VERSION", "help": "hold it to that release, with its known issues"},
    "has": {
        "action": "append",
        "metavar": "FEATURES",
        "help": "what it owes even if the survey does not see it, such as tiering,compaction",
    },
    "lacks": {"action": "append", "metavar": "FEATURES", "help": "what is not to be looked for"},
    "store": {
        "metavar": "|".join(BACKENDS),
        "help": "the object store behind the target (default: dir)",
    },
    "mutant": {"metavar": "NAME", "help": "give the reference broker a named defect"},
    "upgrade_from": {
        "metavar": "VERSION",
        "help": "also judge an upgrade from this release, or from this install of the reference",
    },
    "profile": {"choices": PROFILES, "help": "which checks to run (default: quick)"},
    "only": {"metavar": "IDS", "help": "requirements or areas, such as LSO-02,TOMB"},
    "seed": {"type": _seed, "metavar": "N", "help": "repeat an earlier run's random choices"},
    "duration": {
        "type": duration_s,
        "metavar": "TIME",
        "help": "draw scenarios, or load the broker, for this long in all (stress: 5m)",
    },
    "rate": {
        "type": _rate,
        "metavar": "RECORDS_PER_S",
        "help": "cap the load of stress (default: 8000; 200 with --bootstrap, 2500 on sim)",
    },
    "shard": {
        "type": shards.parse_shard,
        "metavar": "I/N",
        "help": "run one of N shares, for `tiercheck merge` to join (the seed defaults to 0)",
    },
    "out": {
        "type": Path,
        "metavar": "DIR",
        "help": "the run's folder (default: reports/runs/TARGET-TIME)",
    },
    "suite": {
        "type": Path,
        "action": "append",
        "metavar": "PATH",
        "help": "a file or folder of further checks; may be repeated",
    },
    "catalogue": {
        "type": Path,
        "action": "append",
        "metavar": "FILE",
        "help": "the requirements that those checks name; may be repeated",
    },
    "corpus": {
        "type": Path,
        "metavar": "DIR",
        "help": "a folder of your own scenarios, which the properties play first",
    },
    "keep_corpus": {
        "type": Path,
        "metavar": "DIR",
        "help": "on sim: add the scenarios that reached new states or code to this folder",
    },
    "no_shipped_corpus": {
        "action": "store_true",
        "help": "draw new scenarios in place of those that tiercheck ships",
    },
    "allow_not_run": {"action": "store_true", "help": "a MUST that is not-run may still exit 0"},
    "no_known_issues": {"action": "store_true", "help": "report known issues as failures"},
}


FLAG_NAMES = tuple(_FLAGS)


def add_flags(
    add: Callable[..., object],
    *,
    prefix: str = "",
    names: Iterable[str] = _FLAGS,
    **changes: dict[str, Any],
) -> None:
    """`prefix` keeps them clear of other pytest plugins' flags. `changes` are by a flag's name."""
    for name in names:
        settings = _FLAGS[name] | changes.get(name, {})
        add(f"--{prefix}{name.replace('_', '-')}", dest=_destination(name), **settings)


def _destination(name: str) -> str:
    return f"tiercheck_{name}"
