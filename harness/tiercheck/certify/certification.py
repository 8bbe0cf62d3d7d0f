"""One certification: each stage is a run of its own, and all share a folder and a report."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from tiercheck import __version__
from tiercheck.catalogue.model import Requirement, Scope
from tiercheck.certify.guest_kafka import KafkaWithPlugin
from tiercheck.certify.measures.model import Measures
from tiercheck.certify.measures.taking import take_measures
from tiercheck.certify.options import CertifyOptions
from tiercheck.certify.set_up import SetUp
from tiercheck.errors import TargetUnavailable, TiercheckError
from tiercheck.kafka.cluster_handle import Control
from tiercheck.plugin.subject import Stage
from tiercheck.report import model
from tiercheck.report.coverage import with_coverage
from tiercheck.report.folder import RunFolder
from tiercheck.report.verdicts import combine
from tiercheck.runner.interrupts import Interrupts
from tiercheck.runner.judging.judge import excused_by_loss, in_error
from tiercheck.runner.options import RunOptions
from tiercheck.runner.pytest_hooks.isolated_pytest import run_suites
from tiercheck.runner.results import Listener
from tiercheck.runner.run import CertificationStage, Run
from tiercheck.targets.base import TargetOptions
from tiercheck.targets.kafka.target import KafkaTarget
from tiercheck.work_folder import work_folder_of_a_run

# Each worker of a plugin stage has two JVMs. A broker's checks mostly wait.
_WORKERS = {Stage.DIRECT: 2, Stage.FAULTS: 2, Stage.BROKER: 6, Stage.METADATA: 3}
_BROKER_REQUIREMENT = "RSM-40"
# The slow checks of load, time and leftovers. Loading, every call and each way to fail are judged
# on every release, since a class that one of them needs may be missing there.
_ALIKE_ON_EVERY_RELEASE = {f"RSM-{number}" for number in (16, 21, 22, 25, 29, 30, 31, 32, 37, 39)}
_UNREADABLE = (
    "tiercheck cannot read the plugin's objects, so the broker stage left out the checks that look"
    " into the store"
)


class Certification:
    """One plugin with one file of settings, on one store and one release."""

    def __init__(
        self,
        options: CertifyOptions,
        listener: Listener,
        interrupts: Interrupts,
        tell: Callable[[str], None],
        lead: "Certification | None" = None,
    ) -> None:
        """From `lead`, which differs only in its release, it takes what no release bears on."""
        self._lead = lead
        self.measures: Measures | None = lead.measures if lead else None
        self.options = options
        self.notices: list[str] = []
        self.stage_reports: dict[Stage, model.Report] = {}
        self._listener = listener
        self._interrupts = interrupts
        self._tell = tell
        self._started_at = datetime.now(UTC).replace(microsecond=0)
        self._started_s = time.monotonic()
        self.set_up = SetUp(options, self._notice)
        self.claimed = RunFolder(options.out, "certify")
        self.folder = self.claimed.path

    def run(self) -> model.Report:
        """Run the stages, and take the measures."""
        with ExitStack() as cleanup:
            cleanup.callback(lambda: list(map(self._notice, self.set_up.store.notices())))
            self._start(cleanup, cleanup.enter_context(work_folder_of_a_run()))
            for stage in filter(self._has_checks, self.options.stages):
                self._tell(f"Stage: {stage}")
                self.stage_reports[stage] = self._run_or_share(stage)
                if self._interrupts.was_signalled:
                    break
            if self._is_to_measure():
                self._measure()
        return self._report()

    def _is_to_measure(self) -> bool:
        faults = self.stage_reports.get(Stage.FAULTS)
        if faults is None or faults.interrupted or self._interrupts.was_signalled:
            return False
        has_proxy = Control.S3_FAULTS in self.set_up.subject_of(Stage.FAULTS).controls
        return has_proxy and self.options.only is None and self.measures is None

    def _measure(self) -> None:
        self._tell("Measuring its costs")
        subject, logs = self.set_up.subject_of(Stage.FAULTS), self.folder / "evidence"
        try:
            with suppress(KeyboardInterrupt), self._interrupts.allowed():
                sample = self.set_up.sample_subject(self._listener.status)
                self.measures = take_measures(
                    subject, sample, logs, self.options.seed, self._notice
                )
        except TargetUnavailable as error:
            self._notice(f"the plugin's costs could not be measured: {error}")

    def _run_or_share(self, stage: Stage) -> model.Report:
        only = self.options.only
        led = self._lead.stage_reports.get(stage) if self._lead else None
        if self._lead is None or led is None or led.interrupted:
            return self._run_stage(stage, only)
        note = f"judged once, with Kafka {self._lead.options.kafka}"
        shared = tuple(
            replace(
                result,
                checks=tuple(
                    replace(c, evidence=(), notes=(*c.notes, note)) for c in result.checks
                ),
            )
            for result in led.results
            if result.requirement in _ALIKE_ON_EVERY_RELEASE and stage is not Stage.BROKER
        )
        if not shared:
            return self._run_stage(stage, only)
        if not (
            own := [
                r.requirement for r in led.results if r.requirement not in _ALIKE_ON_EVERY_RELEASE
            ]
        ):
            return replace(led, results=shared, seconds=0, evidence=())
        report = self._run_stage(stage, ",".join(own))
        return replace(report, results=(*report.results, *shared))

    def _start(self, cleanup: ExitStack, work_folder: Path) -> None:
        logs = self.folder / "evidence"
        try:
            with self._interrupts.allowed():
                self.set_up.start(cleanup, work_folder, logs, self._listener.status)
        except (TiercheckError, KeyboardInterrupt):
            cleanup.close()
            for log in logs.glob("*.log"):
                if not log.stat().st_size:
                    log.unlink()
            if not self.claimed.discard_if_unused():
                self._tell(f"The logs are in {logs}")
            raise
        if prefix := self.set_up.store.prefix:
            self._tell(f"Writing only under {prefix}, which is removed at the end")

    def _has_checks(self, stage: Stage) -> bool:
        """Spares a filtered run the start of a broker that it does not need."""
        if self.options.only is None:
            return True
        ids = self.options.catalogue.select(self.options.only)
        if stage is Stage.METADATA:
            return any(each.startswith("RLMM-") for each in ids)
        direct = {each for each in ids if each.startswith("RSM-")} - {_BROKER_REQUIREMENT}
        in_broker = [each for each in ids if each not in direct and not each.startswith("RLMM-")]
        return bool(in_broker if stage is Stage.BROKER else direct)

    def _run_stage(self, stage: Stage, only: str | None) -> model.Report:
        options, subject = self.options, self.set_up.subject_of(stage)
        target = KafkaTarget(TargetOptions(options.kafka))
        if stage is Stage.BROKER:
            target = KafkaWithPlugin(subject, self.set_up.first_write)
        run = Run(
            RunOptions(profile=options.profile, only=only, seed=options.seed, out=self.folder),
            self._listener,
            self._interrupts.anew(),
            CertificationStage(stage, subject, target, options.catalogue),
        )
        loss, incidents = None, len(self.set_up.store.incidents())
        try:
            run.start()
            workers = min(_WORKERS[stage], len(run.only or ()) or _WORKERS[stage])
            for problem in run_suites(run, workers=workers):
                self._notice(problem)
        except TargetUnavailable as error:
            loss = str(error)
        except KeyboardInterrupt:
            run.end_early()
        finally:
            run.stop()
        report, store = run.report(), self.set_up.store
        if stage is Stage.BROKER and not self.set_up.first_write.is_readable:
            self._notice(_UNREADABLE)
        if loss := loss or store.failure():
            return self._after_loss(report, stage, loss)
        has_failed = any(result.verdict is model.Verdict.FAIL for result in report.results)
        if has_failed and (new := store.incidents()[incidents:]):
            return self._after_loss(report, stage, f"the store may be to blame: {new[0]}")
        return report

    def _after_loss(self, report: model.Report, stage: Stage, cause: str) -> model.Report:
        """Without its store or broker, a failure says nothing about the plugin."""
        first = "RLMM-01" if stage is Stage.METADATA else _BROKER_REQUIREMENT
        lost = in_error("start", first, cause, stage=stage)
        checks = [excused_by_loss(c, cause) for result in report.results for c in result.checks]
        return replace(report, results=self._results(checks or [lost]), interrupted=True)

    def _results(self, checks: list[model.CheckResult]) -> tuple[model.RequirementResult, ...]:
        return tuple(
            with_coverage(
                combine(requirement, own, self.options.command(requirement.id)),
                self._left_out(requirement, own),
            )
            for requirement in self.options.catalogue.requirements.values()
            if (own := [check for check in checks if check.requirement == requirement.id])
        )

    def _left_out(
        self, requirement: Requirement, ran: list[model.CheckResult]
    ) -> list[model.LeftOutCheck]:
        """The checks that no stage took. A broker's check that spares the plugin is no gap."""
        if requirement.scope is not Scope.PLUGIN:
            return []
        results = (result for report in self.stage_reports.values() for result in report.results)
        by_name = {
            each.check: each
            for result in results
            if result.requirement == requirement.id
            for each in result.left_out
        }
        return [each for name, each in by_name.items() if all(c.check != name for c in ran)]

    def _report(self) -> model.Report:
        options, reports, facts = self.options, self.stage_reports.values(), self.set_up.facts()
        results = self._results([c for report in reports for r in report.results for c in r.checks])
        judged = {result.requirement for result in results}
        reasons = {
            each.requirement: each.reason for r in reversed(reports) for each in r.not_selected
        }
        met = {name for result in results for check in result.checks for name in check.known_issues}
        return model.Report(
            format=model.FORMAT,
            target=model.TargetInfo(facts.plugins[-1].class_name, "", facts.store),
            seed=options.seed,
            results=results,
            # A broker's requirement that sends nothing through the plugin is no gap.
            not_selected=tuple(
                model.NotSelected(
                    each.id, each.level, reasons.get(each.id, "its stage was not run")
                )
                for each in options.catalogue.requirements.values()
                if each.scope is Scope.PLUGIN and each.id not in judged
            ),
            areas=tuple(replace(area, promise=None) for area in options.catalogue.areas),
            known_issues=tuple(i for r in reports for i in r.known_issues if i.id in met),
            profile=options.profile,
            allow_not_run=options.allow_not_run,
            interrupted=self._interrupts.was_signalled or any(r.interrupted for r in reports),
            is_certification=True,
            harness_version=__version__,
            catalogue_digest=options.catalogue.digest,
            started_at=self._started_at,
            seconds=round(time.monotonic() - self._started_s, 1),
            evidence=tuple(log for report in reports for log in report.evidence),
        )

    def _notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            self._tell(text)
