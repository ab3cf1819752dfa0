"""The findings of `doctor`."""

import time
from dataclasses import dataclass

from fastapi import APIRouter, Response

from mcp_actions.operations import doctor
from mcp_actions.operations.findings import Finding
from mcp_actions.web.pages.visit import Visit, Visiting

router = APIRouter(prefix="/doctor")

FRESH_FOR = 15.0  # the checks read the whole catalog, which is too slow for every turn of a page
_WORST_FIRST = ("problem", "warning", "ok")


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    checked_at: float


@router.get("")
def show_findings(visit: Visiting) -> Response:
    report: Report | None = getattr(visit.request.app.state, "report", None)
    if report is None or time.time() - report.checked_at > FRESH_FOR:
        report = _check(visit)
    return visit.page(
        "doctor.html",
        "doctor",
        page=visit.paged(report.findings),
        checked_at=report.checked_at,
        troubles=any(finding.level != "ok" for finding in report.findings),
    )


@router.post("")
def check_again(visit: Visiting) -> Response:
    _check(visit)
    return visit.go("/doctor")


def _check(visit: Visit) -> Report:
    findings = doctor.examine(visit.ws, visit.caller)
    findings.sort(key=lambda finding: _WORST_FIRST.index(finding.level))
    report = visit.request.app.state.report = Report(findings, time.time())
    return report
