"""Turns a finished certification into its certificate, and writes that beside the report."""

import hashlib
import json
from collections.abc import Callable
from typing import TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from tiercheck.certify.certificate import (
    DISCLAIMER,
    FORMAT,
    Certificate,
    Method,
    StageResult,
    StageStatus,
    decide,
    stage_status,
    summary,
)
from tiercheck.certify.certification import Certification
from tiercheck.certify.evidence import PAGE, digests_in
from tiercheck.certify.matrix_certificate import MatrixCertificate
from tiercheck.certify.measures.model import figure
from tiercheck.certify.samples import broken_variants
from tiercheck.certify.seal import public_text, seal
from tiercheck.plugin.jvm import DEFAULT_HEAP_MIB, LARGE_SEGMENT_HEAP_MIB, MAX_OUTPUT_BYTES
from tiercheck.plugin.subject import Stage
from tiercheck.report.coverage import cause_of, check_tally
from tiercheck.report.document import render_json
from tiercheck.report.model import Report
from tiercheck.report.views.page import render_template

DocumentT = TypeVar("DocumentT", Certificate, MatrixCertificate)


def issue(run: Certification, report: Report, key: Ed25519PrivateKey | None) -> Certificate:
    """Seal the certificate, and write it with its page and the report."""
    certificate = _certificate(run, report)

    def files() -> dict[str, str]:
        nonlocal certificate
        covering = replace(certificate, evidence=digests_in(run.folder))
        certificate, page = sealed(covering, render_certificate, key)
        return {"certificate.json": render_json(certificate), PAGE: page}

    run.claimed.write(report, files)
    return certificate


def sealed(
    document: DocumentT, render: Callable[[DocumentT], str], key: Ed25519PrivateKey | None
) -> tuple[DocumentT, str]:
    """Return a certificate of either format with its seal, and the page that the seal covers."""
    document = replace(document, signer=public_text(key.public_key()) if key else "")
    page = render(document)
    of_page = {PAGE: hashlib.sha256(page.encode()).hexdigest()}
    document = replace(document, evidence=document.evidence | of_page)
    return replace(document, seal=seal(json.loads(render_json(document)), key)), page


def render_certificate(certificate: Certificate) -> str:
    """The seal covers this page, so the page cannot show the seal."""
    return render_template(
        "tiercheck.certify",
        "certificate.html.jinja",
        c=certificate,
        summary=summary(certificate),
        check_tally=check_tally,
        cause_of=cause_of,
        figure=figure,
    )


def _certificate(run: Certification, report: Report) -> Certificate:
    options = run.options
    stages = tuple(_stage(run, stage) for stage in options.possible_stages)
    status, reasons = decide(report.results, report.not_selected, stages, options.only)
    variants = broken_variants().values() if options.storage_class else ()
    assert report.started_at is not None
    return Certificate(
        format=FORMAT,
        status=status,
        reasons=reasons,
        disclaimer=DISCLAIMER,
        subject=run.set_up.facts(),
        method=Method(
            harness_version=report.harness_version,
            contract_digest=report.catalogue_digest,
            seed=options.seed,
            profile=options.profile,
            only=options.only,
            limits={
                "call_timeout_s": options.call_timeout_s,
                "heap_mib": DEFAULT_HEAP_MIB,
                "large_segment_heap_mib": LARGE_SEGMENT_HEAP_MIB,
                "output_bytes_per_check": MAX_OUTPUT_BYTES,
            },
            started_at=report.started_at,
            seconds=report.seconds,
            operator=options.operator,
            command=options.command(options.only),
            broken_variants={variant.name: variant.breaks for variant in variants},
        ),
        stages=stages,
        results=report.results,
        not_selected=report.not_selected,
        javadoc_only=tuple(r.id for r in options.catalogue.requirements.values() if r.javadoc_only),
        known_issues=report.known_issues,
        notices=tuple(run.notices),
        evidence={},
        measures=run.measures,
    )


def _stage(run: Certification, stage: Stage) -> StageResult:
    if (report := run.stage_reports.get(stage)) is None:
        return StageResult(stage, StageStatus.NOT_RUN)
    is_whole = run.options.only is None and not report.interrupted
    return StageResult(
        stage,
        stage_status(report.results, is_whole=is_whole),
        report.seconds,
        {result.requirement: result.verdict for result in report.results},
        tuple(check.check for result in report.results for check in result.checks),
    )
