"""The target that a description makes."""

import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tiercheck.catalogue.known_issues import applicable, covers, is_version_range, known_issues_of
from tiercheck.catalogue.model import KnownIssue
from tiercheck.catalogue.moves import with_moves_followed
from tiercheck.catalogue.requirements import Catalogue
from tiercheck.checks.context import Context
from tiercheck.config.placeholders import fill
from tiercheck.config.user_files import naming_the_file
from tiercheck.config.user_toml import read_toml
from tiercheck.errors import UsageError, unknown_name
from tiercheck.infra.provision.cache import Progress
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, ColdReadProof, Dialect
from tiercheck.kafka.setting_names import Alias
from tiercheck.stores.kinds import AnyPlace
from tiercheck.targets.base import ManagedCluster, ReplicatedCluster, Site, Target, TargetOptions
from tiercheck.targets.external.cluster import Access, ForeignCluster
from tiercheck.targets.kafka.target import SMALLEST_PUBLIC_SEGMENT_BYTES
from tiercheck.targets.survey.course import survey
from tiercheck.targets.target_file.description import (
    FORMAT,
    Description,
    EvictionMethod,
    LayoutName,
    OwnIssue,
    SealMethod,
    Store,
    StoreKind,
)
from tiercheck.targets.target_file.features import given_by
from tiercheck.targets.target_file.launch import Launch
from tiercheck.targets.target_file.operating import before_the_upgrade, metrics_source
from tiercheck.targets.target_file.own_store import own_place
from tiercheck.targets.target_file.placeholders import OF_A_PARTITION
from tiercheck.targets.target_file.secrecy import refuse_secret_arguments, secrets_of
from tiercheck.targets.target_file.started import StartedCluster
from tiercheck.targets.target_file.store import DescribedStore
from tiercheck.targets.target_file.validation import validate
from tiercheck.waiting.deadlines import Deadlines

_LIKE = re.compile(r"kafka *: *(\d+\.\d+)(\.\d+)?", re.ASCII | re.IGNORECASE)
_FIRST_DEADLINES = Deadlines(background_s=30, prompt_s=10)  # until the broker's timers are known
_SAMPLE_PLUGIN = "SampleStorageManager"


def target_of_file(path: Path, catalogue: Catalogue) -> "DescribedTarget":
    """Reads a target file. Raises `UsageError`, which names the file."""
    described = read_toml(path, Description, what="a target file", newest_format=FORMAT)
    stem = re.sub(r"[^\w.+-]+", "-", path.stem).strip(".+-")[:60] or "broker"
    named = replace(described, name=described.name or stem)
    return naming_the_file(path, lambda: DescribedTarget(named, path.parent.resolve(), catalogue))


class DescribedTarget(Target):
    """A broker that a target file describes, whether tiercheck starts it or not."""

    def __init__(self, described: Description, folder: Path, catalogue: Catalogue) -> None:
        """Relative paths begin in `folder`."""
        validate(described)
        refuse_secret_arguments(described)
        self.described = described
        self.name = described.name
        is_unseen = described.store_kind is StoreKind.NONE
        self.stores = ("" if is_unseen else described.store_kind.value,)
        self.options = TargetOptions(store=self.stores[0])
        self.secrets = secrets_of(described)
        self._folder = folder
        self._launch = Launch(described, folder, self._filled)
        home = self._launch.home
        self.kafka_release = self._release()
        self.version = self._filled(described.version) or (home.version if home else "")
        self.plugin = described.plugin or _SAMPLE_PLUGIN * self._launch.has_sample_plugin
        self._claims = _claims(described.claims, catalogue)
        self._given = given_by(
            described, claims=self._claims, is_like_kafka=bool(self.kafka_release)
        )
        self._own_issues = tuple(_known_issue(each, catalogue) for each in described.known_issue)
        if len({issue.id for issue in self._own_issues}) < len(self._own_issues):
            raise UsageError("two known issues have the same id")
        self._store = self._described_store()
        self._own_place = self.own_store()
        self._catalogue = catalogue
        self._older: DescribedTarget | None = None
        self._metrics = None
        if (table := described.metrics) and described.cluster:
            self._metrics = metrics_source(table, map(self._filled, table.url))
        self.access: Access | None = None
        if cluster := described.cluster:
            config = folder / self._filled(cluster.client_config) if cluster.client_config else None
            bootstrap = ",".join(map(self._filled, cluster.bootstrap))
            self.access = Access(bootstrap, config, self._filled(cluster.topic_prefix))
            self.secrets += self.access.security.secrets

    def known_issues(self) -> tuple[KnownIssue, ...]:
        """Returns those of the file's known issues that apply to this version."""
        return tuple(
            issue
            for issue in self._own_issues
            if not issue.versions or applicable([issue], version=self.version, plugin=self.plugin)
        )

    def listed_issues(self) -> tuple[KnownIssue, ...]:
        """Returns the file's entries, and Kafka's if it is like a release."""
        return self._own_issues + (known_issues_of("kafka") if self.kafka_release else ())

    def inherited_issues(self) -> tuple[KnownIssue, ...]:
        """Returns the known issues of the Kafka release that it is like."""
        kafkas = known_issues_of("kafka")
        return applicable(kafkas, version=self.kafka_release or "", plugin=self.plugin)

    def upgrade_from(self, older: str) -> None:
        """Takes what `${upgrade_from}` stands for in the file's `[upgrade]`."""
        described = before_the_upgrade(self.described, older)
        try:
            self._older = DescribedTarget(described, self._folder, self._catalogue)
        except UsageError as error:
            raise UsageError(f"with [upgrade] in the place of the start, {error}") from None
        self.secrets = [*self.secrets, *self._older.secrets]

    def older_known_issues(self) -> tuple[KnownIssue, ...]:
        """Returns those of the Kafka release that the older one is like."""
        return self._older.inherited_issues() if self._older else ()

    def prepare(self, progress: Progress) -> None:
        """Fetches what its start needs, or proves that the running cluster answers."""
        if self._older:
            self._older.prepare(progress)
        if self.access is None:
            self._launch.prepare(progress)
        else:
            self.access.reach()

    def cluster(self, site: Site) -> ManagedCluster:
        """Returns one node to start, or the running cluster."""
        if self.access is None:
            return self._started(site)
        store = DescribedStore(site, self._store, plugin=self.plugin, own_place=self._own_place)
        command = self.described.tiering.seal_command
        sealing = self._launch.command(command, self._value_at_once) if command else ()
        cluster = ForeignCluster(site, self.access, self._dialect(tuple(sealing)), store)
        cluster.handle = replace(cluster.handle, metrics=self._metrics)
        return cluster

    @property
    def has_nodes(self) -> bool:
        """Whether the file has `[three_nodes]`."""
        return self.described.three_nodes is not None

    def replicated_cluster(self, site: Site) -> ReplicatedCluster | None:
        """Returns three nodes to start, if the file has `[three_nodes]`."""
        return None if self.described.three_nodes is None else self._started(site)

    def get_to_know(self, context: Context) -> ClusterHandle:
        """Surveys the broker, except for what the file states."""
        return survey(context, self._given)

    def claimed_areas(self, capabilities: frozenset[Capability]) -> frozenset[str] | None:
        """Returns the file's claims, and MET if it has metrics.

        Without any claims, a broker like Kafka claims every area.
        """
        follows_kafka = capabilities >= {Capability.LOCAL_START, Capability.LAST_TIERED}
        claims = self._claims
        if self.described.claims is None and (follows_kafka or self.kafka_release):
            claims = None
        return claims | {"MET"} if claims is not None and self.described.metrics else claims

    def _started(self, site: Site) -> StartedCluster:
        has_tap = self._launch.has_plugin_tap
        store = DescribedStore(site, self._store, plugin=self.plugin, has_plugin_tap=has_tap)
        older, dialect = self._older if site.begins_on_older else None, self._dialect()
        if older and self.kafka_release:  # Kafka's least segment has grown over the releases
            dialect = replace(
                dialect,
                kafka_release=older.kafka_release or self.kafka_release,
                smallest_segment_bytes=SMALLEST_PUBLIC_SEGMENT_BYTES,
            )
        try:
            return StartedCluster(
                site,
                self.described,
                self._launch,
                store,
                label=self.name,
                file_folder=self._folder,
                dialect=dialect,
                secrets=self.secrets,
                older=older._launch if older else None,
            )
        except BaseException:
            store.stop()
            raise

    def _dialect(self, seal_command: tuple[str, ...] = ()) -> Dialect:
        described, tiering = self.described, self.described.tiering
        names = {
            key: tuple(Alias(other.name, other.values) for other in others)
            for key, others in described.setting_names.items()
        }
        if tiering.seal is SealMethod.COMMAND:
            names.setdefault("segment.bytes", ())
        return Dialect(
            _FIRST_DEADLINES,
            kafka_release=self.kafka_release,
            topic_settings={key: self._filled(v) for key, v in described.topic_settings.items()},
            setting_names=names,
            replication_factor=(described.cluster and described.cluster.replication_factor) or -1,
            seal_command=seal_command,
            cold_read_proof=tiering.cold_read or ColdReadProof.LOCAL_START,
            evicts_by_wipe=tiering.evict is EvictionMethod.WIPE,
            wiped_paths=tiering.wipe,
        )

    def _release(self) -> str | None:
        home = self._launch.home
        if not (like := self._filled(self.described.like)):
            return home.release if home else None
        if (found := _LIKE.fullmatch(like)) is None:
            raise UsageError("like must name a release of Kafka, such as kafka:4.4.0")
        return found[1] + (found[2] or ".0")

    def _described_store(self) -> Store:
        store = self.described.store or Store(self.described.store_kind)
        if self._launch.has_sample_plugin and not (store.topic_keys or store.ignored_keys):
            store = replace(store, layout=LayoutName.THREE_OBJECT)
        return replace(store, prefix=self._filled(store.prefix))

    def own_store(self) -> AnyPlace | None:
        """Where a running cluster's objects are, if the file says so."""
        return (
            own_place(self._store, self._folder, self._filled) if self.described.cluster else None
        )

    def _filled(self, template: str) -> str:
        return fill(template, self._value_at_once)

    def _value_at_once(self, name: str) -> str:
        return f"${{{name}}}" if name in OF_A_PARTITION else str(self._folder)


def _claims(claims: tuple[str, ...] | None, catalogue: Catalogue) -> frozenset[str] | None:
    names = {name.upper() for claim in claims or () for name in re.findall(r"[^\s,]+", claim)}
    areas = [area.id for area in catalogue.areas]
    for name in names - {"ALL", "NONE", *areas}:
        raise unknown_name("area in claims", name, areas)
    return None if "ALL" in names else frozenset(names - {"NONE"})


def _known_issue(own: OwnIssue, catalogue: Catalogue) -> KnownIssue:
    fields = msgspec.structs.asdict(own) | {"requirement": catalogue.find(own.requirement).id}
    try:
        issue = msgspec.convert(fields, KnownIssue)
    except msgspec.ValidationError:
        raise UsageError(
            f"the fields of the known issue {own.id} must be texts, whole numbers, true or false"
        ) from None
    if own.versions and not is_version_range(own.versions):
        raise UsageError(f"the versions of the known issue {own.id} are no range like '>=2.1,<3'")
    if own.versions and (outside := [e for e in own.seen_on or () if not covers(own.versions, e)]):
        raise UsageError(f"the known issue {own.id} was seen on {outside[0]}, outside its versions")
    return with_moves_followed(issue)
