"""What a vendor needs to debug a failed check: stack traces, and the requests around them."""

from collections.abc import Sequence

from tiercheck.plugin.outcome import ThrownAt
from tiercheck.stores.proxy.traffic import Exchange

_REQUESTS_BEFORE, _REQUESTS_AFTER = 12, 4
_MOST_LINE_CHARACTERS = 2000


def failure_story(exceptions: Sequence[ThrownAt], exchanges: Sequence[Exchange]) -> str:
    """Tells of the plugin's last exception, or without one of its last requests."""
    last = max(exceptions, key=lambda each: each.at_s, default=None)
    before = [each for each in exchanges if last is None or each.at_s <= last.at_s]
    lines = [f"The plugin's last exception, from {last.call}:", last.thrown.trace] if last else []
    if exchanges:
        lines += ["The store's requests before it:" if last else "The store's last requests:"]
        lines += [f"  {each}" for each in before[-_REQUESTS_BEFORE:]]
    if after := exchanges[len(before) :]:
        lines += [f"And the last of the {len(after)} after it:"]
        lines += [f"  {each}" for each in after[-_REQUESTS_AFTER:]]
    return "\n".join(lines)


def shortened(story: str) -> str:
    """Cuts long lines. A secret must be scrubbed before that, since a part of one cannot be."""
    return "\n".join(line[:_MOST_LINE_CHARACTERS] for line in story.splitlines())
