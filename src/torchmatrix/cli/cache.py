import shutil

from torchmatrix.cli.options import print_lines
from torchmatrix.cli.records import Options, flag
from torchmatrix.cli.selecting import DiskOptions
from torchmatrix.corpus.memo import memo_folder
from torchmatrix.display.terminal import line, table
from torchmatrix.environments.store import ENVIRONMENT_PREFIX
from torchmatrix.results.cache import results_cache
from torchmatrix.results.measured_here import measured_here_folder
from torchmatrix.text import count, format_size
from torchmatrix.usercode.check.dependencies.index import wheel_cache


class CacheOptions(Options):
    clear: bool = flag("remove the environments and overlays not in use")
    trim: bool = flag("remove only what is over the budget")
    clear_results: bool = flag("forget what was measured")
    disk: DiskOptions


def run(options: CacheOptions) -> int:
    store = options.disk.store()
    if options.clear or options.trim:
        before = store.usage()
        store.sweep()
        for entry in store.entries():
            if options.clear or store.usage() > store.budget:
                store.evict(entry)
        if options.clear:
            for folder in (
                memo_folder(),
                store.root / "published",
                store.root / "sweep",
                wheel_cache(),
            ):
                shutil.rmtree(folder, ignore_errors=True)
        print(line(f"Freed {format_size(before - store.usage())}."))
    if options.clear_results:
        for folder in (results_cache(), measured_here_folder()):
            shutil.rmtree(folder, ignore_errors=True)
    environments = [e for e in store.entries() if e.name.startswith(ENVIRONMENT_PREFIX)]
    rows = [[entry.name, format_size(store.size_of(entry))] for entry in reversed(environments)]
    measured = count(len(list(results_cache().glob("*.json"))), "build")
    print_lines(
        [
            line(f"Cache: {store.root}", style="heading"),
            *table(rows),
            line(
                f"{format_size(store.usage())} used, counting shared files once, of a budget of "
                f"{format_size(store.budget)}. Results of {measured} are kept."
            ),
        ]
    )
    return 0
