"""Which of the built-in checks have been seen to fail: on a mutant, Kafka, a plugin or a proxy."""

import ast
import json
import re

from check_functions import SUITES, check_functions, function_of
from published import REPORTS, checks_of, kafkas_reports
from tiercheck.report.model import Verdict

SHARE_GROUP_CHECKS = SUITES / "consumers/test_share_groups.py"


def failed_on_a_mutant():
    rows = json.loads((REPORTS / "mutants.json").read_text())
    checks = (check for row in rows for check in (row.get("check"), *row.get("other_checks", ())))
    return {function_of(check) for check in checks if check}


def failed_on_kafka():
    return {
        function_of(check.check)
        for report in kafkas_reports().values()
        for check in checks_of(report)
        if check.verdict in (Verdict.FAIL, Verdict.KNOWN) and check.violations
    }


def tried_on_a_broken_plugin():
    """tests/certify requires a broken variant for each of these, and sees it fail on that."""
    found = set()
    for file in SUITES.glob("plugin/test_*.py"):
        is_of_metadata = file.name.startswith("test_metadata_")
        mark = "" if is_of_metadata else r'@requirement\("RSM-\d+"\).*?'
        source = file.read_text(encoding="utf-8")
        found.update(re.findall(rf"{mark}^def (test_\w+)", source, re.DOTALL | re.MULTILINE))
    return found


def tried_through_a_lying_proxy():
    """tests/test_share_groups_soak.py requires each of these to fail there."""
    return {name for name, file in check_functions().items() if file == SHARE_GROUP_CHECKS}


def never_seen_to_fail():
    failed = failed_on_a_mutant() | failed_on_kafka() | tried_on_a_broken_plugin()
    return sorted(check_functions().keys() - failed - tried_through_a_lying_proxy())


def requirement_of(check):
    """The ID in the check's `@requirement`, or None if that is not written on the function."""
    for node in ast.walk(ast.parse(check_functions()[check].read_bytes())):
        if isinstance(node, ast.FunctionDef) and node.name == check:
            for decorator in map(ast.unparse, node.decorator_list):
                if found := re.fullmatch(r"requirement\('(.+)'\)", decorator):
                    return found[1]
    return None
