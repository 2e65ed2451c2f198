import sys

from torchmatrix.cli.options import print_lines
from torchmatrix.cli.records import Options, argument, flag
from torchmatrix.cli.stored import StoredOptions
from torchmatrix.corpus.apis.answers import answer_lines, answers_to
from torchmatrix.corpus.apis.table import api_table
from torchmatrix.corpus.search.ranking import is_error, search
from torchmatrix.corpus.search.text import NO_MATCH, hit_data, search_lines
from torchmatrix.display.data import to_json
from torchmatrix.display.terminal import line
from torchmatrix.errors import BadRequest
from torchmatrix.sweep import diff as sweep
from torchmatrix.text import decode, format_size, plain_text

LARGEST_INPUT = 20 * 10**6


class SearchOptions(Options):
    text: tuple[str, ...] = argument(
        "TEXT", "an API, words or an error; - reads standard input", nargs="+"
    )
    all: bool = flag("list every match, not the best ten")
    json: bool = flag("print JSON")
    stored: StoredOptions


def run(options: SearchOptions) -> int:
    pasted = options.text == ("-",)
    text = _read_input() if pasted else " ".join(options.text)
    text = text.replace("\xa0", " ")  # as copied from a web page
    if not text.strip():
        raise BadRequest("there is nothing to search for; give an API, words or an error")
    answers = [] if options.stored.is_narrowed else answers_to(api_table(), text)
    if not options.json:  # before the results are read, which takes longer
        print_lines([text for answer in answers for text in (*answer_lines(answer), "")])
    findings = options.stored.findings()
    hits, table = search(findings, text), options.stored.sweep()
    entries = sweep.entries_named(table, text) if table else []
    if options.json:
        swept = sweep.search_data(table, entries) if table else []
        print(
            to_json(
                {
                    "hits": list(map(hit_data, hits)),
                    "sweep": swept,
                    "apis": [one.as_data() for one in answers],
                }
            ),
            end="",
        )
        return 0
    if hits:
        print_lines(search_lines(findings, hits, everything=options.all))
    elif not answers:
        print_lines([line(NO_MATCH["error" if is_error(text) else "words"])])
    if table:
        print_lines(sweep.search_lines(table, entries, everything=options.all))
    return 0


def _read_input() -> str:
    content = sys.stdin.buffer.read(LARGEST_INPUT + 1)
    if len(content) > LARGEST_INPUT:
        raise BadRequest(
            f"standard input is over {format_size(LARGEST_INPUT)}, the most that search reads; "
            "give the part with the error, as `tail -n 200 LOG` does"
        )
    return plain_text(decode(content), "standard input")
