"""Install the user's packages. Building a project runs its code, which writes in its folder."""

import contextlib
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchmatrix.environments.environment import Environment
from torchmatrix.environments.requirements import Requirements
from torchmatrix.environments.store import Store
from torchmatrix.protection.site import is_in
from torchmatrix.usercode.launch.workspace import Workspace

_FILE_ADDRESS = re.compile(r"file://[^\s\[#;]+")


@contextlib.contextmanager
def installed(
    environment: Environment, store: Store, wanted: Requirements, workspace: Workspace
) -> Iterator[tuple[list[Path], dict[Path, Path]]]:
    """The overlays, and the files that builds wrote in a project, by the paths that they stand for.

    An editable install needs those, such as a `_version.py` or a compiled module.
    """
    if not wanted.packages:
        yield [], {}
        return
    # `check` starts sooner without these.
    from torchmatrix.builds.listing import local_path
    from torchmatrix.environments.overlays import users_overlays

    addresses = (found for line in wanted.packages for found in _FILE_ADDRESS.findall(line))
    folders = {one: path for one in addresses if (path := local_path(one).resolve()).is_dir()}
    with contextlib.ExitStack() as stack:
        if not (folders and workspace.is_protected):
            yield stack.enter_context(users_overlays(environment, store, wanted)), {}
            return
        workspace.projects |= dict.fromkeys(folders.values())
        kept, built = stack.enter_context(store.scratch()), {}
        with workspace.site(store) as site:

            def in_site(found: re.Match[str]) -> str:
                return site.path(folders[found[0]]).as_uri() if found[0] in folders else found[0]

            lines = tuple(_FILE_ADDRESS.sub(in_site, line) for line in wanted.packages)
            wanted = replace(wanted, packages=lines)
            overlays = stack.enter_context(users_overlays(environment, store, wanted, site))
            for number, (path, file) in enumerate(site.written().items()):
                if is_in(path, list(folders.values())) and ".git" not in path.parts:
                    built[path] = Path(shutil.move(file, kept / str(number)))
        yield overlays, built
