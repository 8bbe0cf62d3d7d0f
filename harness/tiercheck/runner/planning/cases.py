"""Checks that judge one case of a requirement, which not every target has."""

from tiercheck.checks.context import lack_of
from tiercheck.outcomes import NotApplicable, Unsupported
from tiercheck.runner.handle import RunHandle
from tiercheck.runner.planning.applicability import require_applicable
from tiercheck.runner.planning.marks import Declaration


def require_case_to_exist(run: RunHandle, declared: Declaration) -> None:
    """Raises `NotApplicable` for what `only_with` or `only_if_owed` rules out on this target."""
    for name in declared.rests_on:
        try:
            require_applicable(run.catalogue().find(name), run)
        except NotApplicable as reason:
            raise NotApplicable(f"it rests on {name}, and {reason}") from None
    if run.cluster is None or not declared.case_needs:
        return
    # A broker that lacks the requirement's own feature stays `unsupported`.
    own_needs = [need for need in declared.needs if need not in declared.case_needs]
    if isinstance(lack_of(run.cluster, own_needs), Unsupported):
        return
    if isinstance(lack := lack_of(run.cluster, declared.needs), Unsupported):
        raise NotApplicable(f"this case does not arise, since {lack}")
