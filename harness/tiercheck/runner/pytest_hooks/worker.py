"""The pytest hooks of a process that runs checks: an xdist worker, or the only process."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from tiercheck.checks.cluster import Cluster
from tiercheck.config.scrubbing import Scrubber
from tiercheck.errors import HarnessError
from tiercheck.plugin.fixture import Jvms, Plugin
from tiercheck.plugin.metadata_fixture import Metadata
from tiercheck.plugin.metadata_settings import Host
from tiercheck.report.model import CheckResult, Verdict
from tiercheck.rpc.client import ControlEndpoint
from tiercheck.rpc.interface import remote
from tiercheck.runner.clusters.lease import Lease
from tiercheck.runner.handle import CollectedChecks, RunCalls
from tiercheck.runner.judging.attempt import Attempt
from tiercheck.runner.judging.judge import ending_of, in_error, judge
from tiercheck.runner.judging.properties import explorer_of, keep_hypothesis_in
from tiercheck.runner.judging.stress import Stress
from tiercheck.runner.planning.applicability import require_applicable
from tiercheck.runner.planning.marks import is_check
from tiercheck.runner.planning.selection import Selection
from tiercheck.runner.planning.uncollected import Uncollected
from tiercheck.runner.pytest_hooks.allure_hook import AllureHook
from tiercheck.scenarios.explorer import Explorer
from tiercheck.waiting.waits import Waits

_ATTEMPT = pytest.StashKey[Attempt]()


class Worker:
    """Gives checks their fixtures, and reports their results to the coordinating process."""

    def __init__(self, config: pytest.Config, control: ControlEndpoint) -> None:
        self._control = control
        self._calls = remote(RunCalls, control)
        self._run = self._calls.handle()
        self._catalogue = self._run.catalogue()
        self._allure = AllureHook(config)
        self._with_fixtures: set[pytest.Collector] = set()
        self._lease: Lease | None = None
        self._selection = Selection(self._run, [])
        self._uncollected = Uncollected(self._catalogue.requirements)
        config.pluginmanager.register(self._uncollected)
        self._jvms: Jvms | None = None
        if self._run.subject is not None:
            self._jvms = Jvms(self._run.subject, Path(self._run.evidence_folder))
            config.add_cleanup(self._jvms.close)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector, obj: object) -> None:
        """Only beside checks, so that a project's own `cluster` and ours each keep their tests."""
        if collector not in self._with_fixtures and is_check(obj, collector):
            self._with_fixtures.add(collector)
            pytest.register_fixture(name="cluster", func=self._cluster, node=collector)
            pytest.register_fixture(name="wait", func=self._wait, node=collector)
            pytest.register_fixture(name="explorer", func=self._explorer, node=collector)
            pytest.register_fixture(name="stress", func=self._stress, node=collector)
            pytest.register_fixture(name="plugin", func=self._plugin, node=collector)
            pytest.register_fixture(name="metadata", func=self._metadata, node=collector)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        self._selection = Selection(self._run, items + self._uncollected.beside(items, session))
        yield  # -k, -m and other plugins deselect here
        workers = getattr(config, "workerinput", {}).get("workercount", 1)
        if dropped := self._selection.narrow(items, workers):
            config.hook.pytest_deselected(items=dropped)
        checks, mistakes = self._selection.plan(items), self._selection.mistakes
        skipped_files = self._uncollected.skipped_files()
        if not self._calls.plan(CollectedChecks(checks, skipped_files, mistakes, workers)):
            items.clear()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if (declared := self._selection.declared.get(item)) is None:
            return (yield)
        self._lease = Lease(self._run, self._control, item.nodeid)
        attempt = item.stash[_ATTEMPT] = Attempt(item.name, item.path.parent, declared, self._lease)
        # allure-pytest calls a test passed when it is interrupted after its set-up.
        self._note(in_error(item.name, declared.requirement, "cut short"))
        with attempt.threads.watching():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if (attempt := item.stash.get(_ATTEMPT, None)) is None:
            return (yield)
        within_s = max((wait.deadlines.background_s for wait in attempt.waits), default=0)
        with attempt.threads.awaiting(within_s):
            return (yield)

    def pytest_keyboard_interrupt(self) -> None:
        if self._lease:
            self._lease.abandon()

    def _cluster(self, request: pytest.FixtureRequest) -> Iterator[Cluster]:
        """The target. Topics, writers, faults and broker settings last until the check ends."""
        attempt = self._applicable_attempt(request)
        with attempt.lease.hold(request.node.name, attempt.declared) as cluster:
            attempt.started_s, attempt.cluster = time.monotonic(), cluster
            yield cluster
            attempt.cluster = None

    def _plugin(self, request: pytest.FixtureRequest) -> Iterator[Plugin]:
        """The plugin that is being certified, with a store of this check's own."""
        attempt = self._applicable_attempt(request)
        if self._jvms is None:
            raise HarnessError(f"{request.node.name} uses the plugin but names a broker's duty")
        keep_hypothesis_in(self._run)
        random = Random(f"{self._run.seed}:{request.node.name}")
        with Plugin(self._jvms, random, attempt.declared.needs) as attempt.plugin:
            yield attempt.plugin

    def _metadata(
        self, request: pytest.FixtureRequest, cluster: Cluster, plugin: Plugin
    ) -> Iterator[Metadata]:
        """The RemoteLogMetadataManager that is being certified, with the cluster as its host."""
        context = request.node.stash[_ATTEMPT].lease.context
        host = Host(context.handle.bootstrap, context.session.cluster_id())
        with closing(Metadata(plugin, host)) as metadata:
            yield metadata

    def _applicable_attempt(self, request: pytest.FixtureRequest) -> Attempt:
        attempt: Attempt | None = request.node.stash.get(_ATTEMPT, None)
        if attempt is None:
            name = request.fixturename
            raise HarnessError(f"{request.node.name} uses the {name} but names no requirement")
        require_applicable(self._catalogue.requirements[attempt.declared.requirement], self._run)
        return attempt

    def _wait(self, cluster: Cluster) -> Waits:
        """Waits for preconditions and promises, within the target's deadlines."""
        return cluster.wait

    def _explorer(self, request: pytest.FixtureRequest, cluster: Cluster) -> Explorer:
        """Draws scenarios, plays them on the target and judges their histories."""
        attempt: Attempt = request.node.stash[_ATTEMPT]
        assert attempt.lease.context is not None
        seconds = self._selection.seconds_per_property
        attempt.explorer = explorer_of(self._run, attempt.lease.context, request.node.name, seconds)
        return attempt.explorer

    def _stress(self, request: pytest.FixtureRequest) -> Stress:
        """What a long history from many clients at once has shown."""
        attempt, selection = self._applicable_attempt(request), self._selection
        share = (selection.stress_peers(attempt.declared), selection.seconds_per_stress_cluster)
        attempt.stress = Stress(self._run, self._calls, attempt.lease, attempt.declared, *share)
        return attempt.stress

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (attempt := item.stash.get(_ATTEMPT, None)) is None:
            return report
        ending = ending_of(attempt, call.excinfo.value if call.excinfo else None)
        is_teardown = call.when == "teardown"
        if ending is not None or call.when == "call":
            for find in judge(attempt, ending, self._run, is_teardown=is_teardown):
                self._calls.record(None, self._scrubbed(find, attempt))
            if attempt.result is not None:
                _show_verdict(report, self._scrubbed(attempt.result, attempt), item)
        if is_teardown and attempt.result is not None:
            self._note(result := self._scrubbed(attempt.result, attempt))
            self._calls.record(item.nodeid, result)
        return report

    def _scrubbed(self, result: CheckResult, attempt: Attempt) -> CheckResult:
        """A broker's message may repeat a secret."""
        context = attempt.lease.context
        secrets = (*self._run.secrets, *(context.handle.secrets if context else ()))
        if not secrets:
            return result
        # These are ours, and a password such as "test" must not garble them.
        names = ("check", "requirement", "evidence", "known_issues", "stage")
        ours = {name: getattr(result, name) for name in names}
        return replace(Scrubber(secrets).scrub_fields(result), **ours)

    def _note(self, result: CheckResult) -> None:
        self._allure.note(result, self._catalogue.find(result.requirement))


def _show_verdict(report: pytest.TestReport, result: CheckResult, item: pytest.Item) -> None:
    """Gives pytest's own views the nearest outcome that they know."""
    text = f"{result.requirement} {result.verdict}: {result.summary}"
    report.user_properties.append(("verdict", str(result.verdict)))
    vars(report).pop("wasxfail", None)  # no xfail mark excuses a check
    match result.verdict:
        case Verdict.PASS:  # what its clean-up met may count against another requirement
            report.outcome, report.longrepr = "passed", None
        case Verdict.FAIL | Verdict.ERROR | Verdict.INCONCLUSIVE:
            report.outcome = "failed"
            report.longrepr = f"{text}\n{result.detail}".rstrip()
        case _:
            report.outcome = "skipped"
            report.longrepr = (str(item.path), (item.location[1] or 0) + 1, text)
            if result.verdict is Verdict.KNOWN:
                report.wasxfail = text
