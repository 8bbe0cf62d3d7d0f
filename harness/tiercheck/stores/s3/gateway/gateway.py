"""The user's own store as a private S3 server on loopback, confined to one fresh prefix."""

import re
import secrets
import threading

from tiercheck.config.secret import Secret
from tiercheck.errors import HarnessError, TargetUnavailable, TiercheckError
from tiercheck.stores.base import StoreError
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck.stores.s3.gateway.prefix import Prefix
from tiercheck.stores.s3.gateway.relay import Relay
from tiercheck.stores.s3.gateway.server import GatewayServer, describe_bug
from tiercheck.stores.s3.gateway.upstream import Upstream

_START_TIMEOUT_S = 14
_SETTLE_TIMEOUT_S = 15
# No dot in the name, which keeps out the host name that some proxies put there.
_PRODUCT = re.compile(r"[A-Za-z][\w -]{0,39}(/\d[\w.-]{0,19})?(?= |$)", re.ASCII)


class S3Gateway:
    """A client creates its virtual bucket first. Call `stop` also after a failed `start`."""

    def __init__(self, store: S3Bucket, *, folds_keys_at: int | None = None) -> None:
        """With `folds_keys_at` it stands in for a store of ours, whose credentials it takes.

        The parts of a key that are longer than that then reach the store in pieces.
        """
        self.access_key = store.access_key if folds_keys_at else Secret(secrets.token_hex(10))
        self.secret_key = store.secret_key if folds_keys_at else Secret(secrets.token_hex(20))
        self.region = store.region
        self.prefix = f"{store.key_prefix}tiercheck-{secrets.token_hex(8)}/"
        self.leftovers: str | None = None
        self._store = store
        self._upstream = Upstream(store)
        self._prefix = Prefix(self._upstream, self.prefix)
        self._relay = Relay(store, self._upstream, self._prefix, folds_keys_at)
        self._server = GatewayServer(self._relay, self.access_key)
        self.port = self._server.port
        # In a thread, since no timeout bounds a name lookup or a reply that trickles.
        self._claim = threading.Thread(target=self._claim_the_prefix, daemon=True)
        self._claim_error: TiercheckError | None = None
        self._claim_is_over = threading.Event()  # done, given up or stopped
        self._lock = threading.RLock()  # a signal handler may stop us inside `start`
        self._owns_prefix = False  # it was empty, and we may have written since
        self._is_stopping = False
        self._is_stopped = False

    @property
    def description(self) -> str:
        """The product is known once it has started."""
        product = _PRODUCT.match(self._prefix.server)
        name = product[0].strip() if product else "an unnamed S3 store"
        return f"{name}, {'over' if self._store.uses_tls else 'without'} TLS"

    @property
    def incidents(self) -> list[str]:
        """Errors that clients got from a store that is not lost, or from the gateway's limits."""
        return self._relay.incidents.copy()

    def start(self) -> None:
        """Prove that the prefix is empty and usable, and then begin to serve."""
        with self._lock:
            self._refuse_if_stopping()
            self._claim.start()
        if not self._claim_is_over.wait(_START_TIMEOUT_S):
            self._claim_is_over.set()
            raise _unusable(f"the endpoint did not answer within {_START_TIMEOUT_S} s")
        with self._lock:
            self._refuse_if_stopping()
            if self._claim_error:
                raise self._claim_error
            self._server.start()

    def stop(self) -> None:
        """Stop serving, and remove all that lies under the prefix."""
        self._is_stopping = True
        self._claim_is_over.set()
        with self._lock:
            if self._is_stopped:
                return
            # A write that is under way could otherwise land after the sweep.
            is_settled = self._server.hang_up(_SETTLE_TIMEOUT_S)
            if self._claim.is_alive() and self._owns_prefix:
                self._claim.join(_SETTLE_TIMEOUT_S)
                is_settled = not self._claim.is_alive()
            if self._owns_prefix:
                self._sweep(is_settled)
            self._upstream.close()
            self._is_stopped = True

    def failure(self) -> str | None:
        """Tell of the loss of the store, or of a bug in the gateway."""
        return self._server.breakdown or self._relay.loss

    def _claim_the_prefix(self) -> None:
        try:
            self._prefix.verify_empty()
            with self._lock:
                if self._claim_is_over.is_set():
                    return
                self._owns_prefix = True
            self._prefix.try_out()
        except StoreError as error:
            self._claim_error = _unusable(str(error))
        except Exception as error:
            self._claim_error = HarnessError(describe_bug(error))
        finally:
            self._claim_is_over.set()

    def _sweep(self, is_settled: bool) -> None:
        remains = f"data may remain under {self.prefix} in the bucket {self._store.name}"
        self.leftovers = f"{remains}: its removal was interrupted"
        problems = self._prefix.sweep()
        if not is_settled:
            problems.append("the store had not yet answered a request")
        self.leftovers = f"{remains}: {'; '.join(problems)}" if problems else None

    def _refuse_if_stopping(self) -> None:
        if self._is_stopping:
            raise _unusable("the gateway was stopped")


def _unusable(cause: str) -> TargetUnavailable:
    return TargetUnavailable(f"cannot use the store: {cause}")
