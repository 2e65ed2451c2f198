"""Results of releases that are newer than the published ones, and were measured on this machine."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

import msgspec
from packaging.version import Version

from torchmatrix.builds.build import INTERPRETER, this_platform
from torchmatrix.files import cache_folder, hash_of_files, remove_tree, short_hash, write_atomically
from torchmatrix.results.format import Results, encode_results, read_results

_MOST_KEPT = 2


def measured_here_folder() -> Path:
    return cache_folder() / "measured-here"


def releases_measured_here() -> set[Version]:
    return {Version(path.stem) for path in measured_here_folder().glob("*.json")}


def keep_measured_here(results: Results) -> None:
    write_atomically(_path(results.build.release), encode_results(results))


def joined_folder(published: Collection[Results], releases: Collection[Version]) -> Path:
    """A folder of results in which these releases go on from the published series."""
    paths = sorted(map(_path, releases))
    key = short_hash(
        hash_of_files(paths), [(r.file_name, r.measured, len(r.cases)) for r in published]
    )
    folder = measured_here_folder() / f"joined-{key}"
    if not folder.exists():
        partial = folder.with_name(f".{os.urandom(8).hex()}")
        for results in [*published, *map(read_results, paths)]:
            # Only builds of this source form one series, whatever their kind and platform.
            build = msgspec.structs.replace(
                results.build, source=INTERPRETER, platform=this_platform(), fingerprint=key
            )
            joined = msgspec.structs.replace(results, build=build)
            write_atomically(partial / joined.file_name, encode_results(joined))
        for older in sorted(folder.parent.glob("joined-*"), key=os.path.getmtime)[:-_MOST_KEPT]:
            remove_tree(older)
        with contextlib.suppress(OSError):  # another check was quicker
            partial.rename(folder)
        remove_tree(partial)
    return folder


def _path(release: Version) -> Path:
    return measured_here_folder() / f"{release}.json"
