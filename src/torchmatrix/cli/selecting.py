"""Options of the commands that select builds and run something on them."""

from collections.abc import Sequence

from torchmatrix.builds.release_terms import labels_in, plain_terms
from torchmatrix.builds.selection import Request, configured_sources
from torchmatrix.builds.shards import parse_shard
from torchmatrix.cli.options import positive_integer, positive_number
from torchmatrix.cli.records import Options, flag, option, repeated
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.store import Store
from torchmatrix.probe.plan import DEFAULT_TIMEOUT
from torchmatrix.progress import Progress
from torchmatrix.text import parse_size


class BuildOptions(Options):
    heading = "which builds"
    torch: tuple[str, ...] = repeated(
        "SPEC",
        "1.8.1, 1.11, 1.8,2.0, '>=1.13,<2.3', latest, nightly, rc, or all for every patch "
        "(default: the latest patch of every minor from 1.8)",
    )
    quick: bool = flag("three builds: the oldest, the last 1.x and the latest")
    flavor: tuple[str, ...] = repeated(
        "LIST", "cpu, cuda or a tag such as cu126 (default: the CPU wheel, else PyPI's)"
    )
    source: tuple[str, ...] = repeated(
        "SOURCE",
        "pytorch, pypi, conda-forge, an index URL or a folder of wheels; repeatable; "
        "also TORCHMATRIX_SOURCE (default: pytorch, else pypi)",
    )
    python: tuple[str, ...] = repeated(
        "PATH", "an interpreter that has torch already, which is never modified; repeatable"
    )
    python_version: str | None = option("X.Y", "install every build on this Python")
    shard: str | None = option("I/N", "the I-th of N parts of these builds, for `merge` to join")

    def request(self) -> Request:
        torch = ",".join(plain_terms(",".join(self.torch))) if self.torch else None
        return Request(
            torch=torch,
            labels=labels_in(torch),
            flavors=listed(self.flavor),
            sources=tuple(filter(None, self.source or configured_sources())),
            interpreters=self.python,
            python_version=self.python_version,
            quick=self.quick,
            shard=None if self.shard is None else parse_shard(self.shard),
        )


class DiskOptions(Options):
    disk_budget: str | None = option(
        "SIZE",
        "such as 12GB; also TORCHMATRIX_DISK_BUDGET (default: half of what is free, up to 40GB)",
    )

    def store(self) -> Store:
        return Store(parse_size(self.disk_budget) if self.disk_budget else None)


class EngineOptions(Options):
    heading = "how to run"
    jobs: int | None = option(
        "N", "builds at a time (default: one per core)", type=positive_integer
    )
    timeout: float = option(
        "SECONDS",
        "the longest that one run may take (default: %(default)g)",
        type=positive_number,
        default=DEFAULT_TIMEOUT,
    )
    disk: DiskOptions
    yes: bool = flag("do not ask before a large download", "--yes", "-y")

    def engine(self, progress: Progress) -> Engine:
        return Engine(self.disk.store(), progress, self.jobs)


def listed(values: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(" ".join(values).lower().replace(",", " ").split()))
