from torchmatrix.builds.selection import select_builds
from torchmatrix.cli.gating import exit_code
from torchmatrix.cli.options import print_lines
from torchmatrix.cli.records import Options, flag
from torchmatrix.cli.selecting import BuildOptions
from torchmatrix.display.data import build_data, to_json
from torchmatrix.display.live import LiveProgress
from torchmatrix.display.terminal import table
from torchmatrix.text import format_size


class BuildsOptions(Options):
    builds: BuildOptions
    json: bool = flag("print JSON")


def run(options: BuildsOptions) -> int:
    selection = select_builds(options.builds.request(), LiveProgress())
    if options.json:
        builds = [build_data(offer.build) | {"size": offer.size} for offer in selection.offers]
        absent = [{"version": str(a.release), "reason": a.reason} for a in selection.absences]
        print(to_json({"builds": builds, "absent": absent}), end="")
    else:
        rows = [["torch", "flavor", "python", "source", "size", "file"]]
        for offer in selection.offers:
            build, size = offer.build, format_size(offer.size) if offer.size else ""
            file = build.file or offer.location
            rows.append([build.version, build.flavor, build.python, build.source, size, file])
        print_lines(table(rows))
    return exit_code(complete=selection.complete)
