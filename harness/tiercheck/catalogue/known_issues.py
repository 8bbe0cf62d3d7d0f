"""Loads a target's known issues, and decides which violations they excuse.

A match turns a `fail` into a `known`, so every doubt here is settled against matching.
"""

import re
from collections.abc import Iterable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from tiercheck.catalogue.files import decode, require_text, require_unique
from tiercheck.catalogue.model import KnownIssue, OtherForm
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.errors import HarnessError
from tiercheck.history.anomalies import current_name
from tiercheck.outcomes import Violation

_ONE_RELEASE = re.compile(r"==[^,*]+")


class _KnownIssueFile(msgspec.Struct, forbid_unknown_fields=True):
    issue: tuple[KnownIssue, ...] = ()


def targets_with_known_issues() -> tuple[str, ...]:
    """The names of the targets whose known issues ship with tiercheck."""
    return tuple(sorted(_shipped_folders()))


def known_issues_of(target_name: str) -> tuple[KnownIssue, ...]:
    """Every shipped entry of this target, for any of its releases."""
    folder = _shipped_folders().get(target_name)
    files = [file for file in folder.iterdir() if file.name.endswith(".toml")] if folder else []
    issues = tuple(
        issue
        for file in sorted(files, key=lambda file: file.name)
        for issue in parse_known_issues(
            file.read_text(encoding="utf-8"), origin=f"known/{target_name}/{file.name}"
        )
    )
    require_unique((issue.id for issue in issues), origin=f"known/{target_name}")
    return issues


def parse_known_issues(text: str, *, origin: str) -> tuple[KnownIssue, ...]:
    """Reads and validates one file of entries."""
    issues = decode(text, _KnownIssueFile, origin=origin).issue
    require_unique((issue.id for issue in issues), origin=origin)
    for issue in issues:
        _validate(issue, where=f"{origin}: {issue.id}")
    return issues


def applicable(
    issues: Iterable[KnownIssue], *, version: str, plugin: str
) -> tuple[KnownIssue, ...]:
    """The entries for this release and plugin. A version that cannot be read has none."""
    return tuple(
        issue
        for issue in issues
        if covers(issue.versions, version) and (not issue.plugins or plugin in issue.plugins)
    )


def covers(versions: str, version: str) -> bool:
    """Whether the release is in the range. It is not if either cannot be read."""
    try:
        return SpecifierSet(versions).contains(Version(version), prereleases=True)
    except ValueError:
        return False


def was_tried_on(issue: KnownIssue, version: str) -> bool:
    """Whether an entry that applies to this release rests on a run of it, and so can go stale.

    On another release it only says what to expect, and to be free of the defect is no fault.
    """
    return issue.seen_on is None or version in issue.seen_on


def is_right_on(issue: KnownIssue, version: str) -> bool:
    """Whether a run, or the broker's history, has shown this release to be free of the entry."""
    return any(covers(versions, version) for versions in issue.right_on)


def match(
    issues: Iterable[KnownIssue],
    violation: Violation,
    requirement: str | None = None,
    check: str = "",
) -> KnownIssue | None:
    """The first entry that describes the violation, which may have further fields.

    With a requirement, only the entries count that apply to it in this check.
    """
    for issue in issues:
        forms = _forms(issue, requirement or issue.requirement, check)
        if any(_describes(issue, form, violation) for form in forms):
            return issue
    return None


def is_version_range(text: str) -> bool:
    """Whether the text is a range of releases, such as `>=3.9,<4.5`."""
    try:
        return len(SpecifierSet(text)) > 0
    except InvalidSpecifier:
        return False


def _forms(issue: KnownIssue, requirement: str, check: str) -> Iterator[OtherForm]:
    if requirement == issue.requirement or (issue.follows_its_check and check == issue.check):
        yield OtherForm(requirement)
    yield from (form for form in issue.also if form.requirement == requirement)


def _describes(issue: KnownIssue, form: OtherForm, violation: Violation) -> bool:
    fields = issue.fields if form.fields is None else form.fields
    # An entry that names no field excuses none, but for the mark of a control on a plain topic.
    if not fields and violation.fields not in ({}, {"topic": "plain"}):
        return False
    # Types are compared too, because True == 1.
    return current_name(form.kind or issue.kind) == current_name(violation.kind) and all(
        name in violation.fields
        and type(violation.fields[name]) is type(value)
        and violation.fields[name] == value
        for name, value in fields.items()
    )


def _validate(issue: KnownIssue, *, where: str) -> None:
    require_text(issue, origin=where)
    for requirement in issue.requirements:
        if requirement not in load_catalogue().requirements:
            raise HarnessError(f"{where}: there is no requirement {requirement!r}")
    if not issue.fields and not _ONE_RELEASE.fullmatch(issue.versions):
        raise HarnessError(
            f"{where}: fields is empty, so versions must name one release, or it would excuse "
            f"any later {issue.kind!r}"
        )
    for versions in (issue.versions, *issue.right_on):
        if not is_version_range(versions):
            raise HarnessError(f"{where}: {versions!r} is no range like '>=3.9,<4.5'")
    for release in issue.seen_on or ():
        if not covers(issue.versions, release) or is_right_on(issue, release):
            raise HarnessError(f"{where}: it was seen on {release}, against its own ranges")


def _shipped_folders() -> dict[str, Traversable]:
    known = resources.files("tiercheck.catalogue") / "known"
    folders = (each for each in known.iterdir() if each.is_dir())
    return {folder.name: folder for folder in folders if folder.name != "__pycache__"}
