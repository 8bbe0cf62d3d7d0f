"""Refuses a corpus that cannot be read or kept, before anything is started."""

from tiercheck.errors import UsageError
from tiercheck.report.model import STRESS
from tiercheck.runner.options import RunOptions
from tiercheck.scenarios.corpus.files import prepare_to_keep, read_folder, require_scenarios_in
from tiercheck.targets.base import Target


def check_corpus_options(options: RunOptions, target: Target) -> None:
    own, kept = options.corpus, options.keep_corpus
    if options.profile == STRESS and (own or kept):
        raise UsageError("a corpus is for the properties, which --profile stress does not run")
    if kept and type(target).simulator is Target.simulator:
        raise UsageError("--keep-corpus needs --target sim, as no other shows what code has run")
    # One command can begin a corpus and go on with it, so that folder may be new or empty.
    is_one_folder = own and kept and own.resolve() == kept.resolve()
    if own and not is_one_folder:
        require_scenarios_in(own)
    if kept:
        prepare_to_keep(kept)
        if is_one_folder:
            read_folder(kept)
