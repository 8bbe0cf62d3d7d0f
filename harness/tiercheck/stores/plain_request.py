"""The few requests to a cloud's store for which obstore has no call."""

from http import HTTPStatus
from typing import Any

import urllib3

from tiercheck.stores.base import StoreError


def request(
    action: str, method: str, url: str, *, also_fine: int = HTTPStatus.CONFLICT, **arguments: Any
) -> None:
    """Make one request. By default, what exists already counts as made."""
    try:
        status = urllib3.request(method, url, retries=False, timeout=20, **arguments).status
    except (urllib3.exceptions.HTTPError, OSError):
        raise StoreError(f"cannot {action}: the store gave no usable answer") from None
    if status not in (HTTPStatus.OK, HTTPStatus.CREATED, HTTPStatus.ACCEPTED, also_fine):
        raise StoreError(f"cannot {action}: HTTP {status}")
