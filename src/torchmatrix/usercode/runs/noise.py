"""The parts of a line that tell of the clock or the machine, and not of torch."""

# A pattern reads best on one line.
# ruff: noqa: E501

import functools
import re
import time
from collections.abc import Iterable, Iterator

from torchmatrix.usercode.runs.output import DECIMAL
from torchmatrix.usercode.runs.screen import TQDM

_NUMBER = r"(?<![\w.])(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,21})(?:\.\d+)?(?:e[-+]?\d+)?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DATE = (
    r"20\d\d([-/._])\d\d\1\d\d|\d\d/\d\d/(?:20)?\d\d|\d\d\.\d\d\.20\d\d"
    rf"|(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},? )?"
    rf"(?:{_MONTH} {{1,2}}\d\d?(?:,? 20\d\d)?|\d\d?[ /-]{_MONTH}[ /-](?:20)?\d\d)(?=[ ,:]+\d\d?:\d\d)"
)
_ENDS = r"(?!\.?\d)"  # or it is the start of the next number, as in `10:00:01,125.5`
_CLOCK = (
    rf"\d\d?:\d\d:\d\d(?:[.:]\d{{1,9}}|,(?:\d{{3}}){{1,3}}{_ENDS})?(?: ?[AP]M)?"
    rf"(?:Z| ?[-+][01]\d:?(?:00|30|45){_ENDS}| UTC| GMT)?(?: 20\d\d\b{_ENDS})?"
)
_SECONDS = r"(?:[nuµμm]?s|m?secs?|(?:milli|micro|nano)?seconds?)"
_TIME_UNIT = rf"(?:{_SECONDS}|mins|minutes?|hrs?|hours?)"
_PER_TIME = (
    rf"(?:(?:[A-Za-z]{{1,15}} ?(?:/| per ) ?(?:{_TIME_UNIT}|min|h)|{_TIME_UNIT} ?(?:/| per ) ?[a-z]{{1,15}})"
    r"|fps|[TG]FLOPS)"
)
# In `max 0.5 min 0.1` and `loss 0.5 sec/batch 0.02`, the word names the next number.
_IS_NO_LABEL = r"(?!\w|/| *[:=]| +[-+]?\d[\d.]*(?![\w./]| ?[A-Za-z]{1,15}/))"
_IS_SET_TO = r"""(?:\ ?\(\w{1,7}\))?["']?\ *[:=]?\ *"""
_LABEL_START = r"(?<![A-Za-z])"
# With its running average, as in `Time 0.12 ( 0.34)`. In `took 5 steps`, it is no time.
_VALUE = rf"(?!\d+ +(?:step|iter|epoch|batch|tr[iy]|attempt)){_NUMBER}(?: ?\( *[\d.]+\))?"
_TIME_LABEL = (
    r"(?:run|wall)?time(?:[_ ](?:taken|spent|cost|used|elapsed|per[_ ]\w+)|/\w+)?|timestamp|elapsed|took"
    r"|duration|latency|wall|seconds|secs?|(?<=\w_)ms|(?<=time_)s|(?<=elapsed_)s|(?<=duration_)s"
)
_RATE_LABEL = rf"{_PER_TIME}|per[_ ]?sec(?:ond)?|per_s|throughput|speed|mfu|[wus]ps"
METRIC = r"(?<![A-Za-z])(?:loss|acc|accuracy|err|error|r?mse|mae|nll|ppl|reward|score)(?![A-Za-z])"
# No rule may touch these: `loss_duration=0.5`, `mae speed: 0.5`, `loss 0.5 tok/s 12k`.
_RESULT = re.compile(
    rf"(?i)({METRIC}(?:[_/][\w/]{{1,30}}|(?<!error) (?:duration|speed))?{_IS_SET_TO}-?\d+\.\d+(?![\w.]| {_SECONDS}(?![\w/]))"
    # With no unit, these count the steps of an episode.
    rf"|(?:episode[_ ]duration{_IS_SET_TO}\d+\.|duration{_IS_SET_TO})\d+(?![\w.:]|,\d| (?:{_TIME_UNIT}|min|h)\b))"
)
_TIME_COLUMN = re.compile(
    rf"(?i)(?!.*{METRIC}).{{0,20}}?{_LABEL_START}(?:{_TIME_LABEL}|{_RATE_LABEL})(?: ?[(\[]\w{{1,7}}[)\]])?"
)
_BETWEEN_CELLS = re.compile(r"([,;\t|│┃]| {2,})")
_FIGURE = re.compile(r"\d+(?:[.:]\d+)?(?:e[-+]?\d+)?")

# What each rule finds. Its group `label`, if it has one, stays in the line.
_RULES = [
    (name, re.compile(pattern))
    for name, pattern in [
        ("time stamp", r"(?P<label>\b[IWEF])\d{4} \d\d:\d\d:\d\d\.\d+ +\d+(?![\d.])"),
        ("time stamp", rf"(?<!\d)(?<!\d\.)(?:20\d\d(?:-\d\d-\d\d|\d{{4}})|{_MONTH}\d\d)[-_T/]?\d\d[-_]?\d\d[-_]?\d\d(?!\d)"),
        ("time stamp", rf"(?<![\d.])(?:{_DATE}|\d\d[-/]\d\d(?= \d\d:\d\d))(?:[ T_,:]+(?:{_CLOCK}|\d\d:\d\d))?(?!\d)"),
        ("time stamp", rf"(?<![\d:])(?:\d+ days?, )?{_CLOCK}(?!\d)|-:--:--"),
        ("rate", rf"(?:{_NUMBER}|\?) ?[kKMG]?{_PER_TIME}{_IS_NO_LABEL}"),
        ("rate", rf"(?i)(?P<label>{_LABEL_START}(?:{_RATE_LABEL}){_IS_SET_TO}){_VALUE}"),
        ("duration", rf"(?:{_NUMBER} ?(?:h|m|min) ?)+\d+(?:\.\d+)? ?(?:s|sec|m|min)\b"),
        ("duration", rf"{_NUMBER}(?:(?:{_TIME_UNIT}|min|h)\b| {_TIME_UNIT}{_IS_NO_LABEL}| (?:min|h)(?= *(?:$|[.,;)\]|])))"),
        ("duration", rf"(?i)(?P<label>{_LABEL_START}(?:{_TIME_LABEL}|(?:done|finished|completed|trained|loaded) in){_IS_SET_TO})(?:\d+:\d\d\b|{_VALUE})"),
        ("duration", rf"(?i)(?P<label>\btime:? +<duration>[\s,]+data(?: \(t\))?:? +){_VALUE}"),
        ("duration", rf"(?P<label>\bETA:? *)(?:\d+:\d\d\b|{_VALUE})"),
        ("run number", r"(?P<label>\bv_num[=:] ?|\blightning_logs[/\\]version_)[\d.]+"),
        ("line number", r"(?P<label>[ \[](?:root|__main__):|\| [\w.]+:[\w<>]+:(?=\d+ - ))\d+(?=[ \]])"),
        ("process id", r"(?i)(?P<label>\bpid[\"']?[ :=]+)\d+"),
        ("memory size", rf"(?i)(?P<label>{_LABEL_START}(?:mem(?:ory)?|rss|ram)\b[\w :=]{{0,15}}?){_NUMBER} ?[KMG]i?B\b"),
        ("memory size", rf"(?i)(?P<label>(?:{_LABEL_START}(?:(?:max|peak|gpu|cpu|cuda)[_ ]mem(?:ory)?|rss|(?:mem(?:ory)?|rss|ram)(?:_| ?\()[KMG]i?B\)?)|<duration>,? +mem(?:ory)?){_IS_SET_TO}){_NUMBER}"),
    ]
]  # fmt: skip
_SECONDS_SINCE_1970 = re.compile(r"(?<![\w.])\d{10}(?:\d{3}){0,3}(?:\.\d+)?(?![\w.])")
_DRAWING = re.compile(r"[\u2500-\u259f]+|-{4,}|={4,}")
_LEADING_STAMP = re.compile(r"^\s*\[?<time stamp>\]?")
_DIGITS_AS_ZERO = str.maketrans("123456789", "000000000")
_MAY_HOLD_A_STAMP = re.compile(r"\d\d[-/._:]\d\d|\d{6}|--:")
_OTHER_RULES = [rule for rule in _RULES if rule[0] != "time stamp"]
_STAMP_RULES = [rule for rule in _RULES if rule[0] == "time stamp"]


def without_noise(lines: Iterable[str], found: set[str]) -> list[str]:
    """The lines with a placeholder for each piece of noise. What it was is added to `found`."""
    plain = _without_time_columns(_without_bars(lines, found), found)
    return list(filter(None, (_without_noise(line, found) for line in plain)))


def _without_bars(lines: Iterable[str], found: set[str]) -> list[str]:
    """Of a tqdm bar, keep the last state's description, count and postfix, such as `loss=0.3`."""
    kept: list[str] = []
    unfinished: tuple[int, re.Match[str]] | None = None  # with its place in `kept`
    for line in lines:
        bar = TQDM.search(line) if "/" in line and "]" in line else None
        if not bar:
            kept.append(line)
            continue
        found.add("progress bar")
        if unfinished and _goes_on(unfinished[1], bar):  # a line of the log broke it off
            kept[unfinished[0]] = ""
        unfinished = None
        if rest := line[bar.end() :].strip():  # when the bar was last drawn is a matter of timing
            kept.append(rest)
            continue
        if bar["done"] != bar["total"]:
            unfinished = len(kept), bar
        kept.append(f"{line[: bar.start()]} <progress bar> {bar['done']}{bar['postfix'] or ''}")
    return kept


def _goes_on(earlier: re.Match[str], later: re.Match[str]) -> bool:
    """A bar that shows a figure may have ended early, and then the next one is another bar."""
    if earlier["total"] != later["total"]:
        return False
    if not DECIMAL.search(earlier.string[: earlier.start()] + (earlier["postfix"] or "")):
        return True
    one, other = (DECIMAL.sub("", bar.string[: bar.start()]) for bar in (earlier, later))
    counts = [(len(bar["done"]), bar["done"]) for bar in (earlier, later)]
    return one == other and bool(later["total"]) and counts[0] < counts[1]


def _without_time_columns(lines: Iterable[str], found: set[str]) -> Iterator[str]:
    """In CSV or a table, a column is known by its heading, for as long as the rows follow it."""
    width, columns = 0, list[int]()
    for line in lines:
        parts = _BETWEEN_CELLS.split(line)
        places = [place for place in range(0, len(parts), 2) if parts[place].strip()]
        cells = [parts[place].strip() for place in places]
        if columns and len(cells) == width and all(_FIGURE.fullmatch(cells[c]) for c in columns):
            for column in columns:
                parts[places[column]] = "<duration>"
            found.add("duration")
            line = "".join(parts)
        elif any(map(str.isalnum, line)):  # and so no rule between two rows
            is_heading = len(cells) > 1 and not re.search(r"(?<![\w@])\d", line)
            width = len(cells)
            columns = [n for n, x in enumerate(cells) if is_heading and _TIME_COLUMN.fullmatch(x)]
        yield line


def _without_noise(line: str, found: set[str]) -> str:
    for name, pattern in _STAMP_RULES if _MAY_HOLD_A_STAMP.search(line) else ():
        line = _replace(name, pattern, line, found)
    for stamp in _SECONDS_SINCE_1970.findall(line):
        if abs(int(stamp[:10]) - time.time()) < 10**6:
            line = line.replace(stamp, "<time stamp>")
            found.add("time stamp")
    if rules := _rules_for(line.translate(_DIGITS_AS_ZERO)):
        parts = _RESULT.split(line)
        for name, pattern in rules:
            parts[::2] = [_replace(name, pattern, part, found) for part in parts[::2]]
        line = "".join(parts)
    # rich leaves a repeated time stamp blank, and sizes its tables by what they hold.
    return " ".join(_DRAWING.sub(" ", _LEADING_STAMP.sub("", line)).split())


@functools.lru_cache(maxsize=4096)
def _rules_for(form: str) -> list[tuple[str, re.Pattern[str]]]:
    """Trying each rule on each line is slow, and the lines of a log have few forms."""
    rules, parts = [], _RESULT.split(form)[::2]
    for name, pattern in _OTHER_RULES if "0" in form else ():
        before, parts = parts, [_replace(name, pattern, part, set()) for part in parts]
        if parts != before:
            rules.append((name, pattern))
    return rules


def _replace(name: str, pattern: re.Pattern[str], text: str, found: set[str]) -> str:
    label = r"\g<label>" if "label" in pattern.groupindex else ""
    text, replaced = pattern.subn(f"{label}<{name}>", text)
    if replaced:
        found.add(name)
    return text
