"""A user's tests along the releases, as JSON and as JUnit XML."""

from collections import defaultdict
from xml.etree import ElementTree

import msgspec

from torchmatrix import __version__
from torchmatrix.builds.build import Build
from torchmatrix.changes.coverage import Coverage
from torchmatrix.changes.kinds import Kind
from torchmatrix.display.data import Json, build_data
from torchmatrix.text import printable
from torchmatrix.usercode.script.data import script_change_data
from torchmatrix.usercode.suite.findings import SuiteFindings
from torchmatrix.usercode.suite.suite_run import SuiteResult, SuiteRun
from torchmatrix.usercode.suite.tracing import TracedTests
from torchmatrix.usercode.trace.reproducers import Reproducers


def suite_data(
    findings: SuiteFindings, coverage: Coverage, traced: TracedTests, reproducers: Reproducers
) -> Json:
    failures: dict[str, list[str]] = defaultdict(list)
    for run in findings.measured:
        failures[run.build.version] += run.failures
    causes: dict[tuple[str, Build], list[Json]] = defaultdict(list)
    for cause in traced.changes:
        causes[cause.case, cause.after.build].append(script_change_data(cause, reproducers))
    changes = [
        data
        for change in findings.changes
        if change.by_torch
        for data in (change.kind is not Kind.WARNING and causes[change.case, change.after.build])
        or [change.as_data()]
    ]
    return {
        "torchmatrix": __version__,
        "builds": [build_data(r.build) | {"not_measured": r.not_measured} for r in findings.runs],
        "changes": changes,
        "by_release": msgspec.to_builtins(findings.by_release),
        "failing_everywhere": msgspec.to_builtins(findings.everywhere),
        "coverage": coverage.as_data(),
        "flaky": findings.flaky,
        "failures": dict(failures),
        "suggestion": msgspec.to_builtins(findings.suggestion),
        "notes": traced.notes,
    }


def junit_xml(findings: SuiteFindings) -> bytes:
    """A suite for each build. A build that was not measured has one case, which is an error."""
    root = ElementTree.Element("testsuites", name="torchmatrix")
    for run in findings.runs:
        suite = ElementTree.SubElement(root, "testsuite", name=f"torch {run.build}")
        for name, result in run.results.items():
            _add_case(suite, run, name, result)
        if run.not_measured:
            case = _add_case(suite, run, "(not measured)", SuiteResult("passed"))
            ElementTree.SubElement(case, "error", message=_text(run.not_measured))
        suite.set("tests", str(len(suite)))
        for attribute, tag in (
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
        suite.set("time", f"{sum(result.seconds for result in run.results.values()):.3f}")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _add_case(
    suite: ElementTree.Element, run: SuiteRun, name: str, result: SuiteResult
) -> ElementTree.Element:
    file, _, test = _text(name).partition("::")
    # Viewers merge cases that share a class and a name, so the class names the build.
    module = file.removesuffix(".py").replace("/", ".")
    owner = f"torch-{run.build.version}-{run.build.flavor}.{module}"
    case = ElementTree.SubElement(
        suite, "testcase", classname=owner, name=test or file, time=f"{result.seconds:.3f}"
    )
    if result.status != "passed":
        tag = "failure" if result.is_failure else "skipped"
        message = _text(f"flaky: {result.message}" if result.status == "flaky" else result.message)
        ElementTree.SubElement(case, tag, message=message).text = _text(result.detail)
    return case


def _text(text: str) -> str:
    """XML has no way to write control characters, nor these two."""
    return printable(text).replace("\ufffe", "").replace("\uffff", "")
