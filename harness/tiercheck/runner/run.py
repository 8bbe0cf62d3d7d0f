"""One run, in the coordinating process, which owns the clusters and the report."""

import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tiercheck import __version__
from tiercheck.catalogue.known_issues import was_tried_on
from tiercheck.catalogue.model import Requirement
from tiercheck.catalogue.own import read_own_catalogues
from tiercheck.catalogue.requirements import Catalogue, load_catalogue
from tiercheck.config.scrubbing import Scrubber
from tiercheck.errors import TargetUnavailable, TiercheckError, UsageError
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, Simulator
from tiercheck.plugin.subject import Stage, Subject
from tiercheck.report.coverage import issue_ids_in
from tiercheck.report.findings import with_findings_named
from tiercheck.report.folder import RunFolder, as_typed
from tiercheck.report.model import (
    FORMAT,
    STRESS,
    CheckResult,
    LoadReport,
    NotFound,
    QuirkInfo,
    Report,
    TargetInfo,
    Timeline,
)
from tiercheck.report.text import counted
from tiercheck.report.verdicts import stale_entries
from tiercheck.rpc.client import ControlEndpoint
from tiercheck.rpc.interface import serve
from tiercheck.rpc.server import ControlServer
from tiercheck.runner.cluster_requests import ClusterLender, Work
from tiercheck.runner.clusters.pool import ClusterPool
from tiercheck.runner.clusters.simulated import prove_simulator_ready
from tiercheck.runner.corpus_options import check_corpus_options
from tiercheck.runner.handle import CollectedChecks, RunCalls, RunHandle, SkippedFile
from tiercheck.runner.interrupts import Interrupts
from tiercheck.runner.judging.judge import in_error
from tiercheck.runner.judging.slow_timers import forecast
from tiercheck.runner.options import RunOptions
from tiercheck.runner.planning.collection import check_own_suites
from tiercheck.runner.planning.named_requirements import why_unchecked
from tiercheck.runner.planning.schedule import cores, duration_s, free_memory_bytes, pool_sizes
from tiercheck.runner.results import Listener, Results
from tiercheck.runner.target_choice import choose_target, is_target_file
from tiercheck.runner.timelines import timelines_of
from tiercheck.targets.base import Target
from tiercheck.work_folder import work_folder_of_a_run


@dataclass(frozen=True)
class CertificationStage:
    """Makes a run one of several that share a folder, which their owner prepares and writes."""

    stage: Stage
    subject: Subject
    target: Target  # is started only if the stage needs a broker
    catalogue: Catalogue


class Run(RunCalls):
    """Call `start`, let pytest run the checks, then `finish`; and `stop` whatever happens."""

    endpoint: ControlEndpoint

    def __init__(
        self,
        options: RunOptions,
        listener: Listener,
        interrupts: Interrupts,
        part: CertificationStage | None = None,
    ) -> None:
        """Refuses bad options before anything is downloaded or started."""
        self.options = options
        self.interrupts = interrupts
        self._listener = listener
        self._part = part
        self._own_catalogue = read_own_catalogues(options.catalogue)
        self._catalogue = part.catalogue if part else load_catalogue().extended(self._own_catalogue)
        self.only = None if options.only is None else self._catalogue.select(options.only)
        self.target = part.target if part else choose_target(options, self._catalogue)
        if options.upgrade_from is not None:
            if not options.upgrade_from.strip():
                raise UsageError("--upgrade-from needs the release to upgrade from")
            self.target.upgrade_from(options.upgrade_from)
        check_own_suites(options.suite, self._catalogue)
        check_corpus_options(options, self.target)
        self._own_issues = () if options.no_known_issues else self.target.known_issues()
        self._inherited_issues = () if options.no_known_issues else self.target.inherited_issues()
        self._older_issues = () if options.no_known_issues else self.target.older_known_issues()
        self._known_issues = self._own_issues + self._inherited_issues
        self._started_at = datetime.now(UTC).replace(microsecond=0)
        self._started_s = time.monotonic()
        self._claimed = None if part else RunFolder(options.out, self.target.name)
        self.folder = self._claimed.path if self._claimed else Path(options.out or "")
        self.evidence_folder = self.folder / "evidence" / (part.stage if part else "")
        self.evidence_folder.mkdir(exist_ok=True)
        self.interrupted = False
        self.results = Results(self._catalogue, listener)
        self._loss = ""
        self._refusal = ""
        self._pool: ClusterPool | None = None
        self._planning = threading.Lock()
        self._capabilities: frozenset[Capability] = frozenset()
        self._quirks: tuple[QuirkInfo, ...] = ()
        self._not_found: tuple[NotFound, ...] = ()
        self._loads: list[LoadReport] = []
        self._stress_timelines: dict[str, Timeline] = {}
        self._cleanup = ExitStack()
        self._mutant = self.target.mutant_info()

    def start(self) -> None:
        try:
            self._start()
        except KeyboardInterrupt:
            self.end_early()
            raise
        except TiercheckError as error:
            self.stop()
            if self._claimed is None or self._claimed.discard_if_unused():
                raise
            raise TargetUnavailable(f"{error}\nIts log is in {self.evidence_folder}") from error

    def handle(self) -> RunHandle:
        return self._handle

    def plan(self, collected: CollectedChecks) -> bool:
        """Takes what a worker has collected. Returns whether the checks may run."""
        checks, mistakes = collected.checks, collected.mistakes
        errors = [
            in_error(Path(file.path).name, name, _why_skipped(file))
            for file in collected.skipped_files
            for name in file.requirements
            if self.only is None or name in self.only
        ]
        # A stage of a certification has only its part of what `--only` names.
        if self.options.only is not None and self._part is None and not mistakes:
            named = self._catalogue.named_by(self.options.only)
            skipped = {error.requirement for error in errors}
            named = {name: ids for name, ids in named.items() if skipped.isdisjoint(ids)}
            mistakes = why_unchecked(named, checks)
        if mistakes:
            self._refusal = "\n".join(mistakes)
            return False
        with self._planning:
            if not self.results.is_planned:
                for file in (file for file in collected.skipped_files if not file.requirements):
                    self.interrupted = True  # any requirement may lack a check
                    self._listener.notice(_why_skipped(file))
                self._size_the_pool([c.work for c in checks if c.selected], collected.workers)
                self.results.plan(checks, errors)
        return True

    def record(self, node_id: str | None, result: CheckResult) -> None:
        """Takes a result from a worker."""
        self.results.record(node_id, result)

    def show_progress(self, text: str) -> None:
        """Tells the user how far a long check has come."""
        self._listener.status(text)

    def record_loads(self, loads: list[LoadReport], timelines: dict[str, Timeline]) -> None:
        """Takes the rounds of stress on one cluster, and the timelines of what they found."""
        self._stress_timelines |= timelines
        for load in map(Scrubber(self.target.secrets).scrub_fields, loads):
            self._loads.append(load)
            self._listener.notice(
                f"Stress on {load.title}: {load.acknowledged:,} records in {load.seconds:g} s, "
                f"{load.acknowledged / max(load.seconds, 0.1):,.0f} a second "
                f"of at most {load.rate_cap_per_s:,}, "
                f"under {counted(len(load.faults), 'fault')}."
            )
            for error in load.unexplained_errors:
                times = counted(error.count, "time")
                self._listener.notice(f"No fault explains this, logged {times}: {error.line}")

    def note_crash(self, node_id: str) -> None:
        """For a check whose worker has died. Its cluster is healed while the others go on."""
        self.results.record_crash(node_id)
        if self._pool is not None:
            release = self._pool.release_after_crash
            threading.Thread(target=release, args=(node_id,), daemon=True).start()

    def _size_the_pool(self, work: list[Work], workers: int) -> None:
        run = self._handle
        if self._pool is None or run.cluster is None or run.simulator is not None or not work:
            return
        if run.profile == STRESS:  # one cluster works at a time
            self._listener.notice(f"Loading the broker for {run.duration_s:g} s, then judging.")
            return
        sizes = pool_sizes(work, cores(), free_memory_bytes() if run.has_pool else 0)
        self._pool.grow_to(sizes)
        seconds = duration_s(work, sizes, cores=cores(), workers=workers)
        self._listener.notice(forecast(run.cluster.dialect, len(work), seconds))

    def unreported(self) -> list[tuple[CheckResult, Requirement]]:
        checks = self.results.unreported(no_result=self._why_no_result())
        return [(check, self._catalogue.find(check.requirement)) for check in checks]

    def end_early(self) -> None:
        if self.interrupts.was_signalled or not self._loss:
            self.interrupted = True
        self.results.close()

    def stop(self) -> None:
        self.results.close()
        self._cleanup.close()

    def finish(self) -> Report:
        self.stop()
        assert self._claimed is not None  # a certification writes the report of its stages
        if self._refusal:
            self._claimed.discard_if_unused()
            raise UsageError(self._refusal)
        report = self.report()
        self._claimed.write(report)
        return report

    def _start(self) -> None:
        work_folder = self._cleanup.enter_context(work_folder_of_a_run())
        self._cleanup.callback(self._note_mutant)
        server = ControlServer()
        self._cleanup.callback(server.close)
        self.endpoint = server.endpoint
        cluster, simulator = None, None
        if self._part is None or self._part.stage in (Stage.BROKER, Stage.METADATA):
            cluster, simulator = self._start_target(server, work_folder)
            self._capabilities = cluster.capabilities
            quirks = sorted(cluster.dialect.quirks)
            self._quirks = tuple(QuirkInfo(quirk.value, quirk.reason) for quirk in quirks)
            self._not_found = tuple(
                NotFound(feature.value, reason, feature in cluster.capabilities)
                for feature, reason in sorted(cluster.not_found.items())
            )
        self._handle = RunHandle(
            cluster,
            self.options.seed,
            self.only or (tuple(self._catalogue.requirements) if self._part else None),
            self.target.kafka_release,
            self.target.claimed_areas(self._capabilities),
            self._known_issues,
            work_folder=str(work_folder),
            evidence_folder=str(self.evidence_folder),
            profile=self.options.profile,
            duration_s=self.options.duration,
            simulator=simulator,
            stage=self._part.stage if self._part else None,
            subject=self._part.subject if self._part else None,
            shard=self.options.shard,
            own_requirements=tuple(self._own_catalogue.requirements.values()),
            secrets=tuple(self.target.secrets),
            has_nodes=self.target.has_nodes,
            records_per_s=self.options.rate,
            uses_shipped_corpus=not self.options.no_shipped_corpus,
            corpus_folder=_absolute(self.options.corpus),
            kept_corpus_folder=_absolute(self.options.keep_corpus),
            upgrades=self.options.upgrade_from is not None,
            older_known_issues=self._older_issues,
        )
        serve(server, RunCalls, self)

    def _start_target(
        self, server: ControlServer, work_folder: Path
    ) -> tuple[ClusterHandle, Simulator | None]:
        status = self._listener.status
        with self.interrupts.allowed():
            self.target.prepare(status)
        status(f"Starting {self.target.name} {self.target.version}".strip())
        settings = self.target.settings_under_stress if self.options.profile == STRESS else {}
        folders = (work_folder, self.evidence_folder)
        pool = ClusterPool(self.target, *folders, self._lose, status, settings)
        self._pool = pool
        self._cleanup.callback(pool.close)
        serve(server, ClusterLender, pool)
        if simulator := self.target.simulator(work_folder):
            prove_simulator_ready(simulator)
            return simulator.cluster, simulator
        with self.interrupts.allowed():
            return pool.start_first(), None

    def _lose(self, cause: str) -> None:
        """Without the shared cluster, checks in flight would only wait for their deadlines."""
        self._loss = cause
        if self.results.is_planned:  # otherwise each check learns of the loss as it begins
            self.interrupts.request(cause.partition("\n")[0])

    def _why_no_result(self) -> str:
        if self._loss:
            return self._loss
        return "the run was interrupted" if self.interrupted else "the check left no result"

    def _note_mutant(self) -> None:
        self._mutant = self.target.mutant_info()

    def report(self) -> Report:
        target = self.target
        names_version = target.kafka_release or target.options.version
        spec = f"{target.name}:{target.version}" if names_version else target.name
        if self.options.target and is_target_file(self.options.target):
            spec = self.options.target
        results, not_selected = self.results.by_requirement(
            no_result=self._why_no_result(),
            repeat=lambda result: self.options.repeat_command(spec, result, as_typed(self.folder)),
            own_issues=self._own_issues,
            inherited_issues=self._inherited_issues,
        )
        checks = [check for result in results for check in result.checks]
        stale = stale_entries(
            (issue for issue in self._own_issues if was_tried_on(issue, target.version)), checks
        )
        listed = () if self.options.no_known_issues else target.listed_issues()
        elsewhere = [issue for issue in listed if issue not in self._known_issues]
        results, resembled = with_findings_named(results, elsewhere)
        shown = {*stale, *(issue_id for result in results for issue_id in issue_ids_in(result))}
        return Report(
            format=FORMAT,
            target=TargetInfo(
                target.name,
                target.version,
                target.options.store,
                target.plugin,
                tuple(sorted(self._capabilities)),
                self._mutant,
                self._quirks,
                self._not_found,
                self.options.upgrade_from or "",
            ),
            seed=self.options.seed,
            results=results,
            not_selected=not_selected,
            areas=self._catalogue.areas,
            known_issues=(*(i for i in self._known_issues if i.id in shown), *resembled),
            stale_known_issues=stale,
            profile=self.options.profile,
            allow_not_run=self.options.allow_not_run,
            interrupted=self.interrupted,
            harness_version=__version__,
            catalogue_digest=self._catalogue.digest,
            started_at=self._started_at,
            seconds=round(time.monotonic() - self._started_s, 1),
            evidence=tuple(
                log.relative_to(self.folder).as_posix()
                for log in sorted(self.evidence_folder.glob("*.log"))
            ),
            timelines=timelines_of(results, self.folder) | self._stress_timelines,
            loads=tuple(self._loads),
            share=self.results.share(self.options, self._known_issues),
        )


def _absolute(folder: Path | None) -> str | None:
    return str(folder.absolute()) if folder else None


def _why_skipped(file: SkippedFile) -> str:
    return f"checks in {Path(file.path).name} were not collected: {file.reason}"
