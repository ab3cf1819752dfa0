"""The findings of `doctor`."""

import time
from contextlib import suppress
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
    if report is None or report.checked_at < _outdated_before(visit):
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
    return visit.go("/doctor")  # any post outdates the report


def _outdated_before(visit: Visit) -> float:
    """Whoever has just mended something must not be told that it is still broken."""
    moments: list[float] = [time.time() - FRESH_FOR, visit.request.app.state.changed_at]
    with suppress(OSError):  # the checks say what is wrong with it
        moments.append(visit.ws.registry_file.path.stat().st_mtime)
    return max(moments)


def _check(visit: Visit) -> Report:
    started = time.time()
    findings = doctor.examine(visit.ws, visit.caller)
    findings.sort(key=lambda finding: _WORST_FIRST.index(finding.level))
    report = visit.request.app.state.report = Report(findings, started)
    return report
