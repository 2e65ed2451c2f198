"""Install the user's packages. Building a project runs its code, which writes in its folder."""

import contextlib
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchmatrix.builds.build import Offer
from torchmatrix.environments.environment import Environment
from torchmatrix.environments.requirements import Requirements
from torchmatrix.environments.store import Store
from torchmatrix.protection.site import Site, is_in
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
    from torchmatrix.environments.overlays import users_overlays  # `check` starts sooner without it

    built = {}
    with contextlib.ExitStack() as stack:
        with _building_site(store, wanted, workspace) as (site, in_site):
            overlays = stack.enter_context(users_overlays(environment, store, in_site, site))
            if site:
                kept, folders = stack.enter_context(store.scratch()), _folders(wanted).values()
                for number, (path, file) in enumerate(site.written().items()):
                    if is_in(path, list(folders)) and ".git" not in path.parts:
                        built[path] = Path(shutil.move(file, kept / str(number)))
        yield overlays, built


def resolved_versions(
    store: Store, workspace: Workspace, offer: Offer, wanted: Requirements
) -> dict[str, str]:
    from torchmatrix.environments.overlays import versions_for

    with _building_site(store, wanted, workspace) as (site, in_site):
        return versions_for(offer, store, in_site, site)


@contextlib.contextmanager
def _building_site(
    store: Store, wanted: Requirements, workspace: Workspace
) -> Iterator[tuple[Site | None, Requirements]]:
    """A site if a project needs one, and the requirements with their paths in it."""
    folders = _folders(wanted)
    if not (folders and workspace.is_protected):
        yield None, wanted
        return
    workspace.projects |= dict.fromkeys(folders.values())
    with workspace.site(store) as site:

        def in_site(found: re.Match[str]) -> str:
            return site.path(folders[found[0]]).as_uri() if found[0] in folders else found[0]

        lines = tuple(_FILE_ADDRESS.sub(in_site, line) for line in wanted.packages)
        yield site, replace(wanted, packages=lines)


def _folders(wanted: Requirements) -> dict[str, Path]:
    """The projects among the packages, by their addresses."""
    from torchmatrix.builds.listing import local_path

    addresses = (found for line in wanted.packages for found in _FILE_ADDRESS.findall(line))
    return {one: path for one in addresses if (path := local_path(one).resolve()).is_dir()}
