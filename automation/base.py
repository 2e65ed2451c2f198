"""The commit that a pull request is compared with."""

from dataclasses import dataclass
from pathlib import Path

from torchmatrix import processes
from torchmatrix.corpus.corpus import Corpus, load_corpus
from torchmatrix.errors import BadRequest
from torchmatrix.files import shipped


@dataclass(frozen=True)
class Base:
    commit: str

    def corpus(self, folder: Path) -> Corpus:
        """Its cases, which are written to `folder`."""
        names = self._git("ls-tree", "-rz", "--name-only", "--end-of-options", self.commit, "cases")
        for name in names.split("\0"):
            if name.endswith((".py", ".toml")):
                text = self._git("show", f"{self.commit}:{name}")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text, encoding="utf-8")
        return load_corpus([folder / "cases"])

    def changed_files(self) -> set[str]:
        """Those that were edited, added or removed since, committed or not."""
        names = self._git("ls-files", "-z", "--others", "--exclude-standard")
        names += self._git(
            "diff", "-z", "--name-only", "--no-renames", "--end-of-options", self.commit, "--"
        )
        return set(filter(None, names.split("\0")))

    def _git(self, *arguments: str) -> str:
        done = processes.run(["git", *arguments], folder=shipped("cases").parent)
        if done.returncode:
            raise BadRequest(f"git cannot read {self.commit!r}: {processes.last_line(done.stderr)}")
        return done.stdout
