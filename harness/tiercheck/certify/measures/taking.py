"""Takes the measures of a plugin, and of the sample plugin on the same store."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from random import Random
from typing import TypeVar

from tiercheck.certify.measures import costs
from tiercheck.certify.measures.clones import try_habits
from tiercheck.certify.measures.model import Measures
from tiercheck.outcomes import PossibleBreach, PromiseBroken
from tiercheck.plugin.fixture import Jvms, Plugin
from tiercheck.plugin.subject import Subject
from tiercheck.stores.s3.bucket import S3Bucket

T = TypeVar("T")


def take_measures(
    subject: Subject, sample: Subject, logs: Path, seed: int, notice: Callable[[str], None]
) -> Measures:
    """What cannot be measured is left out, with a notice."""

    def taken(what: str, jvms: Jvms, measure: Callable[[Plugin], T]) -> T | None:
        try:
            with Plugin(jvms, Random(seed)) as plugin:
                return measure(plugin)
        except (PromiseBroken, PossibleBreach) as error:
            notice(f"{what} could not be measured: {error}")
            return None

    with closing(Jvms(subject, logs, "measures")) as jvms:
        own = taken("the plugin's costs", jvms, costs.costs_of)
        is_s3 = isinstance(subject.store, S3Bucket)
        clones = taken("how it suits S3's clones", jvms, try_habits) if is_s3 else None
    with closing(Jvms(sample, logs, "measures-of-the-sample")) as jvms:
        samples = own and taken("the sample plugin's costs", jvms, costs.costs_of)
    if not own or not samples:
        return Measures(s3_clones=clones or ())
    return Measures(costs.compared(own, samples), costs.METHOD, clones or ())
