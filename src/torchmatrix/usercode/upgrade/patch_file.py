"""The patch as `git apply` takes it, and the place where it is kept."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.files import cache_folder, short_hash
from torchmatrix.usercode.upgrade.drafts import Draft

NAME = "upgrade.patch"


@dataclass(frozen=True)
class PatchFile:
    """With no `--out` it goes to the cache, and not into the user's folder."""

    content: bytes
    root: Path  # its paths start here
    folder: Path  # `git apply` works here: the current one, unless a file lies outside it
    path: Path

    @classmethod
    def of(cls, draft: Draft, out: Path | None, *, is_proven: bool) -> "PatchFile":
        folder = here = Path.cwd().resolve()
        if not all(path.is_relative_to(here) for path in draft.files):
            folder = Path(os.path.commonpath([path.parent for path in draft.files]))
        root = next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)
        content = b""
        for path, change in draft.files.items():
            diff = change.patch(path.relative_to(root).as_posix())
            # With this line, git takes the paths from the repository's top in any of its folders.
            names = (line[4:].removesuffix(b"\t") for line in diff.split(b"\n", 2)[:2])
            content += b"diff --git %s %s\n" % tuple(names) + diff
        if content and not is_proven:
            content = (
                b"Unproven: `torchmatrix upgrade` has not shown the same results.\n\n" + content
            )
        kept = out or cache_folder() / "patches" / short_hash(content)
        return cls(content, root, folder, kept / NAME)

    @property
    def text(self) -> str:
        return self.content.decode(errors="surrogateescape")

    @property
    def command(self) -> str:
        if self.folder == Path.cwd().resolve():
            return shlex.join(["git", "apply", str(self.path)])
        return shlex.join(["git", "-C", str(self.root), "apply", str(self.path.resolve())])
