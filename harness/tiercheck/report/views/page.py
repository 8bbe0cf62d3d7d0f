"""`index.html`, and what our pages share. Each is one file that needs no network."""

import base64
import hashlib
from functools import cache
from pathlib import PurePosixPath
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from tiercheck.catalogue.model import Impact
from tiercheck.report.coverage import cause_of, check_tally
from tiercheck.report.defects import defects_of, impact_of_issue
from tiercheck.report.model import Report, Verdict
from tiercheck.report.text import counted, printable
from tiercheck.report.verdicts import conclusion, exit_code, headline, tone
from tiercheck.report.views import outline, plots
from tiercheck.report.views.timeline import pictures_of

_UNDECIDED = (Verdict.NOT_RUN, Verdict.UNSUPPORTED, Verdict.NOT_APPLICABLE)


def render_template(package: str, name: str, **values: object) -> str:
    return printable(_environment(package).get_template(name).render(values)) + "\n"


def render_with_filters(name: str, **values: object) -> str:
    """The page's policy lets our one script run, and no other."""
    script = (
        _environment("tiercheck.report.views").get_template("templates/filters.js.jinja").render()
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render_template(
        "tiercheck.report.views", f"templates/{name}", script=script, script_digest=digest, **values
    )


def render_page(report: Report) -> str:
    return render_with_filters(
        "run.html.jinja",
        report=report,
        headline=headline(report),
        tone=tone(report),
        conclusion=conclusion(report),
        exit_code=exit_code(report),
        defects=defects_of(report),
        harm_sentence=outline.harm_sentence,
        impact_of_issue=impact_of_issue,
        not_found=outline.not_found_notices(report),
        facts=outline.run_facts(report),
        sections=outline.sections(report),
        stale=outline.stale_notices(report),
        counts=outline.counts(report.results, report.not_selected),
        failures=[result for result in report.results if result.verdict == Verdict.FAIL],
        mishaps=outline.by_cause(report, Verdict.ERROR, Verdict.INCONCLUSIVE),
        undecided=outline.by_cause(report, *_UNDECIDED),
        known_issues_in=outline.known_issues_in,
        unchecked_issues_in=outline.unchecked_issues_in,
        check_tally=check_tally,
        cause_of=cause_of,
        explanation=outline.explanation,
        pictures_of=pictures_of,
        plots=plots,
        link_to=_link_to,
    )


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=PackageLoader(package, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(counted=counted, meanings=outline.MEANINGS, spoken=outline.spoken)
    environment.globals.update(impacts=tuple(Impact))
    environment.filters.update(anchor=_anchor, duration=_duration)
    return environment


def _anchor(name: str) -> str:
    return "#" + quote(printable(name), safe="")


def _duration(seconds: float) -> str:
    if not 90 <= seconds < 10**9:
        return f"{seconds:.1f} s"
    return "{} min {} s".format(*divmod(round(seconds), 60))


def _link_to(evidence: str) -> str | None:
    """A URL for a file inside the run's folder, and for nothing else."""
    path = PurePosixPath(evidence)
    if path.is_absolute() or ".." in path.parts:
        return None
    return quote(evidence, errors="replace")  # quoting ":" rules out a scheme
