"""List the APIs of builds, and add them to the published table."""

import contextlib
import functools
import json
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from torchmatrix import processes
from torchmatrix.builds.build import Build
from torchmatrix.corpus.apis.members import changing_within
from torchmatrix.corpus.apis.sheets import Sheet, sheet_text
from torchmatrix.corpus.apis.table import MEMBERS_FILE, TABLE_FILE, api_table, listings_folder
from torchmatrix.environments.environment import Environment, probe_variables
from torchmatrix.environments.probe_copy import probe_overlay
from torchmatrix.environments.store import Store
from torchmatrix.errors import CannotMeasure
from torchmatrix.files import PACKAGE, hash_of_files, write_atomically

_PATIENCE = 1800  # seconds: a first import compiles over a thousand modules


def measure_apis(environment: Environment, store: Store) -> None:
    """List this build into the cache, unless it is there. From then on `api_table` has it."""
    build = environment.build
    if cached_sheet(build):
        return
    with probe_overlay(store) as probe, store.scratch() as folder:
        output = folder / "listing.json"
        done = processes.run(
            [environment.python, "-m", "torchmatrix.probe.apis.listing", output],
            variables=probe_variables(environment, [probe], folder) | {"CUDA_VISIBLE_DEVICES": ""},
            folder=folder,
            timeout=_PATIENCE,
        )
        if done.returncode:
            raise CannotMeasure(f"its APIs were not listed: {processes.last_line(done.stderr)}")
        listing = json.loads(output.read_bytes())
    write_atomically(_path(build), sheet_text({_release(build): origin_of(build)}, iter([listing])))
    api_table.cache_clear()


def cached_sheet(build: Build) -> Sheet | None:
    with contextlib.suppress(OSError, ValueError):
        sheet = Sheet(_path(build))
        if sheet.origins == {_release(build): origin_of(build)}:
            return sheet
    return None


def publish_apis(new: Sequence[Sheet], folder: Path) -> list[Path]:
    """Put these releases in the table, beside those that it has. Returns the files that changed."""
    path = folder / TABLE_FILE
    old = [Sheet(path)] if path.exists() else []
    sheets = {release: sheet for sheet in (*old, *new) for release in sheet.origins}
    origins = {release: sheets[release].origins[release] for release in sorted(sheets, key=Version)}
    if origins == (old[0].origins if old else {}):
        return []
    text = sheet_text(origins, (sheets[release].listing(release) for release in origins))
    write_atomically(path, text)
    members = sorted(changing_within(Sheet(path)))
    write_atomically(folder / MEMBERS_FILE, "".join(f"{name}\n" for name in members))
    return [path, folder / MEMBERS_FILE]


def _release(build: Build) -> str:
    return build.version.partition("+")[0]


def _path(build: Build) -> Path:
    return listings_folder() / f"{_release(build)}.txt"


def origin_of(build: Build) -> str:
    return f"{build.key}, listed by {_method()}"


@functools.cache
def _method() -> str:
    probe = PACKAGE / "probe"
    return hash_of_files([*sorted(probe.glob("apis/*.py")), probe / "saved" / "unpickling.py"])
