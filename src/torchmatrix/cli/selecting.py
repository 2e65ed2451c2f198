"""Options of the commands that select builds and run something on them."""

import argparse

from torchmatrix.builds.release_terms import labels_in, plain_terms
from torchmatrix.builds.selection import Request, configured_sources
from torchmatrix.builds.shards import parse_shard
from torchmatrix.cli.options import positive_integer, positive_number
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.store import Store
from torchmatrix.errors import BadRequest
from torchmatrix.probe.plan import DEFAULT_TIMEOUT
from torchmatrix.progress import Progress
from torchmatrix.results.format import Device
from torchmatrix.text import parse_size


def add_selection_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which builds")
    group.add_argument(
        "--torch",
        metavar="SPEC",
        action="append",
        help="1.8.1, 1.11, 1.8,2.0, '>=1.13,<2.3', latest, nightly, rc, or all for every patch "
        "(default: the latest patch of every minor from 1.8)",
    )
    group.add_argument(
        "--quick", action="store_true", help="three builds: the oldest, the last 1.x and the latest"
    )
    group.add_argument(
        "--flavor",
        metavar="LIST",
        action="append",
        help="cpu, cuda or a tag such as cu126 (default: the CPU wheel, else PyPI's)",
    )
    group.add_argument(
        "--source",
        action="append",
        help="pytorch, pypi, conda-forge, an index URL or a folder of wheels; repeatable; "
        "also TORCHMATRIX_SOURCE (default: pytorch, else pypi)",
    )
    group.add_argument(
        "--python",
        metavar="PATH",
        action="append",
        default=[],
        help="an interpreter that has torch already, which is never modified; repeatable",
    )
    group.add_argument("--python-version", metavar="X.Y", help="install every build on this Python")
    group.add_argument(
        "--shard", metavar="I/N", help="the I-th of N parts of these builds, for `merge` to join"
    )


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to run")
    group.add_argument(
        "--jobs",
        metavar="N",
        type=positive_integer,
        help="builds at a time (default: one per core)",
    )
    group.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=positive_number,
        default=DEFAULT_TIMEOUT,
        help="the longest that one run may take (default: %(default)g)",
    )
    add_budget_option(group)
    group.add_argument(
        "--yes", "-y", action="store_true", help="do not ask before a large download"
    )


def add_budget_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--disk-budget",
        metavar="SIZE",
        help="such as 12GB; also TORCHMATRIX_DISK_BUDGET "
        "(default: half of what is free, up to 40GB)",
    )


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", metavar="LIST", action="append", help="cpu, cuda (default: each that works)"
    )


def request_from(options: argparse.Namespace) -> Request:
    torch = ",".join(plain_terms(",".join(options.torch))) if options.torch else None
    return Request(
        torch=torch,
        labels=labels_in(torch),
        flavors=listed(options.flavor),
        sources=tuple(filter(None, options.source or configured_sources())),
        interpreters=tuple(options.python),
        python_version=options.python_version,
        quick=options.quick,
        shard=None if options.shard is None else parse_shard(options.shard),
    )


def store_from(options: argparse.Namespace) -> Store:
    return Store(parse_size(options.disk_budget) if options.disk_budget else None)


def engine_from(options: argparse.Namespace, progress: Progress) -> Engine:
    return Engine(store_from(options), progress, options.jobs)


def devices_from(options: argparse.Namespace) -> list[Device]:
    known: dict[str, Device] = {"cpu": "cpu", "cuda": "cuda"}
    try:
        return [known[name] for name in listed(options.device)]
    except KeyError as error:
        raise BadRequest(f"{error} is not a device; give cpu or cuda") from None


def listed(values: list[str] | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(" ".join(values or []).lower().replace(",", " ").split()))
