"""The runs of a user's script, as JSON. Fields may be added, and never taken away."""

from dataclasses import asdict
from pathlib import Path

from torchmatrix import __version__
from torchmatrix.display.data import Json, build_data
from torchmatrix.probe.equality import warnings_of
from torchmatrix.usercode.runs.script_run import ScriptRun
from torchmatrix.usercode.script.bisecting import Bisected
from torchmatrix.usercode.script.change import ScriptChange
from torchmatrix.usercode.script.findings import ScriptFindings
from torchmatrix.usercode.script.history import RunGroup
from torchmatrix.usercode.trace.divergence import Divergence
from torchmatrix.usercode.trace.reproducers import Reproducers


def script_data(findings: ScriptFindings, reproducers: Reproducers) -> Json:
    return {
        "torchmatrix": __version__,
        "script": findings.name,
        "numbers": [asdict(numbers) for numbers in findings.numbers],
        "builds": [build_data(run.build) for run in findings.runs],
        "groups": [
            _group_data(group) for group in findings.groups if group.runs[0].has_measurements
        ],
        "changes": [
            script_change_data(found, reproducers) for found in findings.changes if found.by_torch
        ],
        "non_deterministic": [
            {"version": build.version, "in": stream, "example": example}
            for stream, build, example in findings.rules.varying_results
        ],
        "coverage": findings.coverage.as_data(),
        "not_measured": _not_measured(findings.runs),
        "explained": [
            {"before": old.version, "after": new.version, "whole": explanation.is_whole}
            for (old, new), explanation in findings.explanations.items()
        ],
        "notes": findings.notes,
    }


def bisected_data(bisected: Bisected, markdown: str, reproducers: Reproducers) -> Json:
    found = bisected.change
    return {
        "torchmatrix": __version__,
        "script": bisected.name,
        "before": found and found.before.build.version,
        "after": found and found.after.build.version,
        "exact": bisected.is_exact,
        "differs_again_by": bisected.further and bisected.further.build.version,
        "builds": [build_data(run.build) for run in bisected.runs if run.has_measurements],
        "not_measured": _not_measured(bisected.runs),
        "changes": [script_change_data(c, reproducers) for c in bisected.changes if c.by_torch],
        "coverage": bisected.coverage.as_data(),
        "markdown": markdown,
    }


def _group_data(group: RunGroup) -> Json:
    run = group.runs[0]
    error, crash = run.observation.get("error"), run.observation.get("reason")
    return {
        "versions": group.versions,
        "builds": [member.build.name for member in group.runs],
        "stdout": run.shown("stdout"),
        "stderr": run.shown("stderr"),
        "error": f"{error['type']}: {error['text']}" if error else crash and f"crashed: {crash}",
        "error_at": run.error_place,
        "exit_code": run.exit_code,
        "warnings": [f"{w['type']}: {w['text']}" for w in warnings_of(run.observation)],
        "warnings_at": [run.warning_places[w["text"]] for w in warnings_of(run.observation)],
    }


def script_change_data(change: ScriptChange, reproducers: Reproducers) -> Json:
    divergence, match = change.divergence, change.match
    return {
        **change.as_data(),
        "details": change.details,
        "diff": change.diff,
        "files": change.files,
        "divergence": divergence and _divergence_data(divergence, reproducers.path_of(divergence)),
        "corpus": match
        and {"case": match.case.id, "remedies": [edit.remedy.title for edit in match.edits]},
    }


def _divergence_data(divergence: Divergence, reproducer: Path | None) -> Json:
    site, origin = divergence.site, divergence.origin
    return {
        "at": site.at,
        "step": site.step,
        "what": divergence.what,
        "call": site.call or None,
        "aspect": divergence.aspect,
        "values": divergence.values,
        "module": site.module,
        "library": site.library,
        "process": site.process,
        "also_at": divergence.also_at,
        "set_up_by": origin and {"call": origin.call, "at": origin.at},
        "suspect": divergence.is_suspect,
        "reproducer": divergence.reproducer,
        "reproducer_has_own_values": divergence.has_own_values,
        "reproducer_file": reproducer and str(reproducer),
    }


def _not_measured(runs: list[ScriptRun]) -> list[Json]:
    return [
        {"version": run.build.version, "reason": run.observation["reason"]}
        for run in runs
        if not run.has_measurements
    ]
