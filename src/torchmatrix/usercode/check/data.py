"""A check as JSON."""

from torchmatrix.display.data import Json
from torchmatrix.usercode.check.findings import CheckFindings, Finding


def check_data(findings: CheckFindings) -> Json:
    route = findings.route
    return {
        "script": findings.name,
        "python": findings.python,
        "torch": route.own if route.is_known else None,
        "from": route.today,
        "to": route.targets,
        "findings": list(map(_finding_data, findings.found)),
        "accepted": list(map(_finding_data, findings.accepted)),
        "silenced": [_finding_data(one) | {"guard": one.guard} for one in findings.silenced],
        "already_failing": list(map(_finding_data, findings.behind)),
        "files_read": findings.files,
        "declarable": findings.declarable or None,
        "known_changes": findings.total,
        "undetectable": [{"change": k, "reason": v} for k, v in findings.undetectable.items()],
        "confirm": findings.confirmation or None,
        "coverage": findings.coverage.as_data(),
        **findings.more,
    }


def _finding_data(finding: Finding) -> Json:
    firing = finding.firing
    return {
        "at": finding.at,
        "span": span._asdict() if (span := finding.span) else None,
        **finding.as_data(),
        "reached": list(finding.reached),
        "advice": finding.offer.among(finding.advice) if finding.advice else [],
        "certainty": finding.certainty.value,
        "library": firing.library,
        "call": firing.call,
        "step": firing.step,
        "what": firing.what,
        "summary": finding.about and finding.about.summary,
        "status": finding.about and finding.about.status,
        "example": finding.example and finding.example.family,
        "edits": [
            {
                "advice": edit.remedy.title,
                "price": edit.remedy.price,
                "keeps_today": edit.keeps_today,
                "holds_today": edit.holds_today,
            }
            for edit in finding.edits
        ],
        **finding.offer.as_data(),
        **finding.more,
    }
