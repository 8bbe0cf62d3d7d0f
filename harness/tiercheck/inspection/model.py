"""What an inspection finds. `Inspection` is also the JSON that `--json` prints."""

from typing import Literal

import msgspec

from tiercheck.catalogue.exposure import Exposure

FORMAT = 1

Severity = Literal["mistake", "warning"]


class InspectionFinding(msgspec.Struct, frozen=True):
    severity: Severity
    kind: str
    key: str  # empty for the whole file, or for a key that may be a part of a secret
    line: int | None  # None if the key is missing
    problem: str
    why: str
    remedy: str


class Inspection(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    file: str
    tiering: bool | None  # None if the file does not tell
    explanation: dict[str, list[str]]
    findings: list[InspectionFinding]
    kafka_version: str | None = None
    exposure: list[Exposure] | None = None  # with --kafka

    def count(self, severity: Severity) -> int:
        return sum(each.severity == severity for each in self.findings)
