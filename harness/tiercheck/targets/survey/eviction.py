"""Finds whether a broker has a local tier, and which proof shows that a read is remote."""

from tiercheck.checks.context import Context
from tiercheck.checks.log import Log
from tiercheck.errors import TargetUnavailable
from tiercheck.kafka.cluster_handle import Capability, ColdReadProof, Control
from tiercheck.outcomes import PromiseBroken
from tiercheck.targets.survey.surveyor import Surveyor, cause_of
from tiercheck.targets.survey.timers import Chore
from tiercheck.tiering.batch_locator import BatchLocator

_GRACE_S = 3
_NO_PROOF = (
    "nothing has shown that a read is remote: ListOffsets -4 did not move, no fetch was seen to "
    "read the store, and no batch left the broker's files; see tiering.cold_read in a target file"
)
_NOT_ON_DISK = (
    "no file in ${data_dir} holds a new batch, so a wipe proves nothing: the broker keeps its data "
    "elsewhere, or compresses or encrypts it"
)


def trusts(surveyor: Surveyor, query: Capability) -> bool:
    """Whether the broker has answered the query, and said nothing senseless so far."""
    return surveyor.has(query) and query not in surveyor.handle.not_found


class _UploadedRecord:
    """The signs that the last sealed record of a log is no longer local."""

    def __init__(self, surveyor: Surveyor, context: Context, log: Log) -> None:
        self._surveyor, self._log = surveyor, log
        self._offset = log.ledger.records[0].offset
        self._locator = BatchLocator(log, log.topic.id, log.ledger.records, context)

    def is_below_local_start(self) -> bool:
        if not trusts(self._surveyor, Capability.LOCAL_START):
            return False
        try:
            return self._log.local_start() > self._offset
        except (PromiseBroken, TargetUnavailable) as error:
            self._surveyor.missed(Capability.LOCAL_START, cause_of(error))
            return False

    def is_read_from_the_store(self) -> bool:
        return _sees_reads(self._surveyor) and self._locator.was_served_from_the_store(self._offset)

    def is_on_disk(self) -> bool:
        handle = self._surveyor.handle
        return bool(handle.store and handle.data_folders) and self._locator.is_on_disk(self._offset)


def choose_cold_read_proof(surveyor: Surveyor, context: Context, kept: Log, evicted: Log) -> None:
    """Both logs begin with a sealed record. That of `kept` is uploaded, and is to stay local."""
    local, remote = (_UploadedRecord(surveyor, context, log) for log in (kept, evicted))
    was_on_disk = local.is_on_disk()
    uploads_at_once = Capability.BACKGROUND_UPLOAD in surveyor.handle.not_found
    is_diskless = uploads_at_once and not was_on_disk
    if local.is_below_local_start() or local.is_read_from_the_store() or is_diskless:
        is_diskless = True
        reason = "it keeps no copy of an uploaded record, though local.retention.bytes allows one"
        surveyor.missed(Capability.LOCAL_TIER, reason)

    stated, timers = surveyor.given.cold_read, surveyor.timers
    asks = trusts(surveyor, Capability.LOCAL_START)
    can_wait = not (
        timers.is_out_of_reach(Chore.RETENTION) or surveyor.handle.dialect.evicts_by_wipe
    )
    if stated is not None and not asks:
        keep_stated_proof(surveyor, was_on_disk=was_on_disk)
        return

    def has_left() -> bool:
        return (
            remote.is_below_local_start()
            or remote.is_read_from_the_store()
            or (was_on_disk and not remote.is_on_disk())
        )

    is_quick = is_diskless or not can_wait
    has_gone = surveyor.is_soon_so(
        has_left, _GRACE_S if is_quick else timers.patience_s(Chore.RETENTION) / 2
    )
    moves = has_gone and asks and surveyor.is_soon_so(remote.is_below_local_start, _GRACE_S)
    if (has_gone or is_diskless) and asks and not moves:
        surveyor.missed(Capability.LOCAL_START, "it does not move when a local copy is gone")

    if stated is not None or moves:
        keep_stated_proof(surveyor, was_on_disk=was_on_disk)
    elif has_gone and surveyor.is_soon_so(remote.is_read_from_the_store, _GRACE_S):
        surveyor.change_dialect(cold_read_proof=ColdReadProof.STORE_JOURNAL)
    elif _can_restart(surveyor) and _sees_reads(surveyor) and (has_gone or not was_on_disk):
        # It serves from memory what it has lately written.
        surveyor.change_dialect(cold_read_proof=ColdReadProof.RESTART)
        if not was_on_disk:
            surveyor.missed(Capability.LOCAL_TIER, "no file of its own holds an uploaded record")
    elif _can_restart(surveyor) and has_gone:
        surveyor.change_dialect(cold_read_proof=ColdReadProof.WIPE)
    elif surveyor.echoes_any_setting and not surveyor.owes(Capability.LOCAL_TIER):
        surveyor.withhold(_NO_PROOF, Control.COLD_READS)
    else:
        keep_stated_proof(surveyor)


def likeliest_proof(surveyor: Surveyor) -> ColdReadProof:
    """The user's proof, or else the first that could work."""
    by_journal = not trusts(surveyor, Capability.LOCAL_START) and _sees_reads(surveyor)
    untried = ColdReadProof.STORE_JOURNAL if by_journal else ColdReadProof.LOCAL_START
    return surveyor.given.cold_read or untried


def keep_stated_proof(surveyor: Surveyor, *, was_on_disk: bool | None = None) -> None:
    """Takes the likeliest proof, unless it would mislead."""
    handle, proof = surveyor.handle, likeliest_proof(surveyor)
    surveyor.change_dialect(cold_read_proof=proof)
    why = handle.not_found.get(Capability.LOCAL_START)
    if proof is ColdReadProof.LOCAL_START and why and surveyor.has(Capability.LOCAL_START):
        surveyor.withhold(f"ListOffsets -4 proves nothing, since {why}", Control.COLD_READS)
    # That no local file holds a batch proves nothing, unless one was seen to hold another.
    is_said_diskless = Capability.LOCAL_TIER in surveyor.given.lacks
    needs_a_file = not is_said_diskless or handle.dialect.wiped_paths
    if proof is ColdReadProof.WIPE and was_on_disk is False and needs_a_file:
        surveyor.withhold(_NOT_ON_DISK, Control.COLD_READS)


def _sees_reads(surveyor: Surveyor) -> bool:
    store = surveyor.handle.store
    return store is not None and store.has_proxy


def _can_restart(surveyor: Surveyor) -> bool:
    return Control.RESTART in surveyor.handle.controls and surveyor.handle.store is not None
