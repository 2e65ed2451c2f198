"""The report of a run of the user's own code."""

from collections.abc import Mapping
from pathlib import Path

from torchmatrix.display.data import Json, to_json
from torchmatrix.display.output_folder import write_output
from torchmatrix.display.pages import asset_files, render
from torchmatrix.probe.equality import warnings_of
from torchmatrix.usercode.check import scan_text
from torchmatrix.usercode.check import text as check_text
from torchmatrix.usercode.excerpts import excerpt, excerpts, places_of
from torchmatrix.usercode.runs.script_run import show_ending
from torchmatrix.usercode.script import text as script_text
from torchmatrix.usercode.suite import text as suite_text
from torchmatrix.usercode.trace.reproducers import Reproducers


def write_own_report(
    folder: Path,
    data: Json,
    template: str,
    context: Mapping[str, object],
    reproducers: Reproducers,
    more: Mapping[str, str | bytes] | None = None,
) -> Path:
    page = render(
        f"usercode/{template}",
        script_text=script_text,
        suite_text=suite_text,
        show_ending=show_ending,
        warnings_of=warnings_of,
        reproducers=reproducers,
        check_text=check_text,
        scan_text=scan_text,
        excerpt=excerpt,
        excerpts=excerpts,
        places_of=places_of,
        **context,
    )
    write_output(
        folder,
        {
            **asset_files(),
            **reproducers.files,
            **(more or {}),
            "index.html": page,
            "report.json": to_json(data),
        },
    )
    return folder / "index.html"
