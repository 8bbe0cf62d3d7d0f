"""What is said of a prefix in a store that gives version IDs and cannot list versions."""

from types import SimpleNamespace
from xml.etree.ElementTree import Element

import pytest

from tiercheck.stores.s3.gateway.prefix import Prefix
from tiercheck.stores.s3.gateway.upstream import StoreRefused


@pytest.mark.parametrize(
    ("status", "code", "may_remain"), [(501, "NotImplemented", False), (403, "AccessDenied", True)]
)
def test_only_a_store_that_has_versions_may_still_hold_some(status, code, may_remain):
    def document(call):
        if "versions" in call.query:
            raise StoreRefused(status, code)
        return Element("ListBucketResult")

    prefix = Prefix(SimpleNamespace(document=document), "ours/")
    prefix._is_versioned = True
    assert bool(prefix.sweep()) is may_remain
