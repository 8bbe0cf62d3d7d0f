"""Tells one state of the product's source from another."""

import hashlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def source_digest() -> str:
    digest = hashlib.sha256()
    for package in ("harness", "reference", "suites"):
        for path in sorted((ROOT / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
