"""Moves a check's own cluster between the release of `--upgrade-from` and the target's."""

from tiercheck.checks.context import Context
from tiercheck.kafka.cluster_handle import Control
from tiercheck.kafka.session import Session
from tiercheck.outcomes import Inconclusive, broken
from tiercheck.wire import messages
from tiercheck.wire.codes import ErrorCode, error_name

_METADATA_VERSION = "metadata.version"
_UPDATE = messages.UPDATE_FEATURES
_FIRST_WITH_FEATURES = 3  # of ApiVersions


class Upgrades:
    """`cluster.upgrades`, for a check of one node that is marked `@from_older_release`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def upgrade(self, *, kill: bool = False) -> None:
        """Stops the older release, and starts the target's own on the same data.

        A broker that does not start fails the check with `failed-recovery`.
        """
        self._switch(is_older=False, kill=kill, done="the broker was upgraded")

    def roll_back(self) -> None:
        """Goes back to the older release. Kafka allows that until `finalize`."""
        self._switch(is_older=True, kill=False, done="the upgrade was rolled back")

    def finalize(self) -> None:
        """Raises `metadata.version` as far as the running release can, if the broker has one."""
        wait, session = self._context.wait, self._context.session
        if level := finalize_metadata_version(session, wait.deadlines.request_s):
            wait.until(
                f"{_METADATA_VERSION} was raised to level {level}",
                lambda: metadata_version_levels(session)[0] == level,
            )

    def _switch(self, *, is_older: bool, kill: bool, done: str) -> None:
        context = self._context
        context.require(Control.UPGRADE)
        context.cluster_control.choose_release(is_older)
        if exit_line := context.try_restart(kill=kill):
            expected = f"the {'older' if is_older else 'newer'} release to start on this data"
            raise broken("failed-recovery", expected=expected, observed=exit_line, older=is_older)
        context.wait.witness(done)


def metadata_version_levels(session: Session) -> tuple[int, int]:
    """The level in force and the highest that the bootstrap node supports, or zeros."""
    api = messages.API_VERSIONS
    if min(session.version_of(api) - _FIRST_WITH_FEATURES, session.version_of(_UPDATE)) < 0:
        return 0, 0
    reply = session.request(api, client_software_name="tiercheck", client_software_version="1")
    in_force = {each.name: each.max_version_level for each in reply.finalized_features or ()}
    supported = {each.name: each.max_version for each in reply.supported_features or ()}
    return in_force.get(_METADATA_VERSION, 0), supported.get(_METADATA_VERSION, 0)


def finalize_metadata_version(session: Session, timeout_s: float) -> int:
    """Asks for the highest level, and returns it. Returns 0 if there is none to go to."""
    in_force, highest = metadata_version_levels(session)
    if not 0 < in_force < highest:
        return 0
    update = _UPDATE.request.FeatureUpdateKey(feature=_METADATA_VERSION, max_version_level=highest)
    reply = session.request(
        _UPDATE, session.controller(), timeout_ms=int(timeout_s * 1000), feature_updates=[update]
    )
    for answer in (reply, *(reply.results or ())):
        if answer.error_code != ErrorCode.NONE:
            refusal = f"{error_name(answer.error_code)}: {answer.error_message}"
            raise Inconclusive(f"the broker refused to raise {_METADATA_VERSION}: {refusal}")
    return highest
