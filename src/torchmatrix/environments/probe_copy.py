"""The probe, in a folder that a build's Python may import from."""

import contextlib
import shutil
from pathlib import Path

from torchmatrix.environments.store import Store
from torchmatrix.files import PACKAGE, hash_of_files


def probe_overlay(store: Store) -> contextlib.AbstractContextManager[Path]:
    """A copy of the probe, since the folder that holds it holds the host's other packages too."""
    files = [PACKAGE / "__init__.py", *sorted((PACKAGE / "probe").rglob("*.py"))]
    files.append(PACKAGE / "probe" / "empty.ini")

    def make(target: Path) -> None:
        for file in files:
            copy = target / file.relative_to(PACKAGE.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    return store.use(f"probe-{hash_of_files(files)}", make)
