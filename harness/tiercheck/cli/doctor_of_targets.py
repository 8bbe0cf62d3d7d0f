"""`tiercheck doctor --target`: which parts of a target work, and which checks they unlock."""

import textwrap
from collections import defaultdict
from dataclasses import replace

import msgspec
from rich.console import Console
from rich.text import Text

from tiercheck.checks.context import lack_of
from tiercheck.cli.unreported_run import unreported_run
from tiercheck.errors import UsageError
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, Control
from tiercheck.outcomes import NotApplicable, NotRun, Unsupported
from tiercheck.report.text import counted, one_line, printable
from tiercheck.report.verdicts import Exit
from tiercheck.runner.diagnosis import TriedPart, try_target, try_three_nodes
from tiercheck.runner.options import RunOptions
from tiercheck.runner.planning.applicability import cluster_as_seen_by, require_runnable
from tiercheck.runner.planning.cases import require_case_to_exist
from tiercheck.runner.planning.collection import collect
from tiercheck.runner.planning.marks import Declaration
from tiercheck.runner.run import Run

_STATUSES = {True: ("ok", "green"), None: ("absent", "yellow"), False: ("broken", "bold red")}


def examine(options: RunOptions) -> int:
    with unreported_run(options) as run:
        if run.handle().simulator is not None:
            raise UsageError("a simulated target has no parts to try")
        return _examine(run, Console(highlight=False, soft_wrap=True))


def _examine(run: Run, console: Console) -> int:
    handle = run.handle().cluster
    assert handle is not None
    parts = []
    for part in (*_findings(run, handle), *try_target(run)):
        parts.append(part)
        _show(part, console)
    part, nodes = try_three_nodes(run)
    _show(part, console)
    broken = [each for each in (*parts, part) if each.has_worked is False]
    lost = {
        need.value: f"{each.subject.lower()} did not work"
        for each in broken
        for need in each.unlocks
    }
    usable = msgspec.structs.replace(handle, withheld=handle.withheld | lost)
    _show_checks(run, usable, nodes, console)
    if broken:
        console.print(Text(f"\nFix first: {', '.join(each.subject for each in broken)}."))
    return Exit.USAGE if broken else Exit.OK


def _findings(run: Run, handle: ClusterHandle) -> list[TriedPart]:
    deadlines, areas = handle.dialect.deadlines, run.handle().design_areas
    claimed = "all of Kafka's design" if areas is None else ", ".join(sorted(areas))
    issues = counted(len(run.handle().known_issues), "known issue")
    looked_for = [
        TriedPart("Not seen", f"{feature}: {reason}; its checks run all the same", None)
        if feature in handle.capabilities
        else TriedPart("Lacks", f"{feature}: {reason}", None)
        for feature, reason in sorted(handle.not_found.items())
    ]
    return [
        TriedPart("Start", handle.refusal or f"{run.target.name} answers", not handle.refusal),
        TriedPart(
            "Has",
            ", ".join(sorted(handle.capabilities)) or "nothing",
            bool(handle.capabilities),
        ),
        *looked_for,
        TriedPart(
            "Deadlines",
            f"{deadlines.background_s:g} s in the background, else {deadlines.prompt_s:g} s",
            True,
        ),
        TriedPart("Claims", f"{claimed or 'only the portable requirements'}; {issues}", True),
    ]


def _show(part: TriedPart, console: Console) -> None:
    status, style = _STATUSES[part.has_worked]
    detail = printable(part.outcome).replace("\n", "\n    ")
    console.print(Text.assemble((f"{status:<7}", style), f"{part.subject:<15}{detail}"))


def _show_checks(
    run: Run, shared: ClusterHandle, nodes: ClusterHandle | None, console: Console
) -> None:
    declared = [
        c.declared for c in collect(run.options.suite) if c.declared and not c.declared.stage
    ]
    locked: defaultdict[str, dict[str, None]] = defaultdict(dict)
    unlocked, not_owed = [], []
    for check in declared:
        if (lack := _lack(run, check, shared, nodes)) is None:
            unlocked.append(check.requirement)
        elif isinstance(lack, NotApplicable):
            not_owed.append((check.requirement, _heading(lack)))
        else:
            locked[_heading(lack)][check.requirement] = None
    # As in a run, a case that does not arise leaves the verdict to the requirement's other checks.
    judged = set(unlocked).union(*locked.values())
    for name, heading in not_owed:
        if name not in judged:
            locked[heading][name] = None
    order = list(run.handle().catalogue().requirements)
    whole = set(unlocked).difference(*locked.values())
    summary = f"{len(unlocked)} of {len(declared)} checks can run"
    summary += f", which judge {counted(len(whole), 'requirement')} in full"
    for heading, ids in ((summary, whole), *sorted(locked.items())):
        listed = " ".join(sorted(ids, key=order.index))
        indented = textwrap.fill(
            listed, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        )
        console.print(Text(f"\n{heading}\n{indented}"))


def _lack(
    run: Run, check: Declaration, shared: ClusterHandle, nodes: ClusterHandle | None
) -> Exception | None:
    try:
        require_case_to_exist(run.handle(), check)
        require_runnable(run.handle(), check)
        if check.has_three_nodes and nodes is None:
            return lack_of(shared, [Control.NODES])
        needs = check.needs if check.has_three_nodes else _needs_on_one_node(run, check, shared)
        handle = nodes if nodes and check.has_three_nodes else shared
        cluster_as_seen_by(run.handle(), replace(check, needs=needs), handle)
    except (NotApplicable, NotRun, Unsupported) as lack:
        return lack
    return None


def _needs_on_one_node(
    run: Run, check: Declaration, shared: ClusterHandle
) -> tuple[Capability | Control, ...]:
    """With those that a check meets only as it runs, and without those that it will be given."""
    needs = list(check.needs)
    if check.own_settings is not None:
        # Its own cluster gets a Toxiproxy, and MinIO where the target can use one.
        later = {Control.CLIENT_LINK} if shared.offers(Control.BROKER_SETTINGS) else set()
        can_change_store = run.target.options.store != "minio" and "minio" in run.target.stores
        later |= {Control.S3_FAULTS} if check.own_store == "minio" and can_change_store else set()
        has_s3_faults = shared.offers(Control.S3_FAULTS) or Control.S3_FAULTS in later
        # Only a tap around the plugin sees a request that a dead link swallows.
        has_both = has_s3_faults and shared.offers(Control.PLUGIN_FAULTS)
        later |= {Control.STORE_LINK} if has_both else set()
        needs = [need for need in needs if need not in later]
    if Capability.TIERING in needs:
        needs += [Control.UPLOADS if Control.UPLOADS in needs else Control.COLD_READS]
    if Capability.TIERING in needs or Capability.COMPACTION in needs:
        needs += [Control.SEALING]
    return tuple(needs)


def _heading(lack: Exception) -> str:
    return f"{_verdict(lack)}: {one_line(str(lack))}"


def _verdict(lack: Exception) -> str:
    if isinstance(lack, NotApplicable):
        return "not-applicable"
    return "unsupported" if isinstance(lack, Unsupported) else "not-run"
