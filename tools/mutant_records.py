"""What is on record of each mutant, and the pages that are written from that."""

import json
import re
import statistics
from collections import Counter

from published import ROOT
from tiercheck_reference.mutants.registry import all_mutants

RESULTS = ROOT / "reports/mutants.json"
TABLE = ROOT / "docs/mutants.md"
README = ROOT / "README.md"


def load():
    known = (
        {row["mutant"]: row for row in json.loads(RESULTS.read_text())} if RESULTS.exists() else {}
    )
    return {name: known.get(name, {"mutant": name, "caught_by": []}) for name in all_mutants()}


def save(name, found):
    rows = load()
    rows[name] |= {key: value for key, value in found.items() if key not in ("caught", "note")}
    write(rows)


def write(rows):
    RESULTS.write_text(
        "[\n" + ",\n".join(f"  {json.dumps(row)}" for row in rows.values()) + "\n]\n"
    )
    TABLE.write_text(table(list(rows.values())))
    line = headline(list(rows.values()))
    README.write_text(re.sub(r"(?m)^- The fixed checks catch .*", line, README.read_text()))


def headline(rows):
    """The README's line. The share is rounded down, since it is given as a lower bound."""
    caught = sum(bool(row["caught_by"]) for row in rows)
    percent = 100 * sum(bool(row.get("found_by")) for row in rows) // len(rows)
    return (
        f"- The fixed checks catch {caught} of {len(rows)} [seeded defects](docs/mutants.md), "
        f"and generated tests alone at least {percent}%."
    )


def search_outcome(row):
    if "found_by" not in row:
        return "not searched for"
    return row["found_by"] or "not found"


def table(rows):
    found = Counter(row["found_by"] for row in rows if "found_by" in row)
    generated, unsearched = found.total() - found[None], len(rows) - found.total()
    shrunk = [row["shrunk_steps"] for row in rows if row.get("shrunk_steps")] or [0]
    lines = [
        "# Mutants\n",
        "`make mutants` and `make record` write this page and `reports/mutants.json`. "
        "[Figures](figures.md#detection) gives the method.\n",
        f"- The fixed checks catch {sum(bool(row['caught_by']) for row in rows)} of {len(rows)}.",
        f"- Generated tests alone catch {generated} on `sim`, {generated / len(rows):.0%}: "
        f"the properties {found['properties']}, and stress {found['stress']} more. "
        f"They searched for {found[None]} others without finding them"
        + (f", and have not searched for {unsearched}." if unsearched else "."),
        f"- A sample of {len(shrunk)} failures was shrunk, "
        f"to a median of {statistics.median(shrunk):g} steps.\n",
        "| Mutant | Defect | Fixed checks that fail | Generated tests that find it |",
        "|---|---|---|---|",
    ]
    for row in rows:
        cells = (all_mutants()[row["mutant"]].description, ", ".join(row["caught_by"]) or "none")
        lines.append(f"| `{row['mutant']}` | {' | '.join(cells)} | {search_outcome(row)} |")
    return "\n".join(lines) + "\n"
