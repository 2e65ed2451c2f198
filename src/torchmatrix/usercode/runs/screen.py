"""The lines that a program's output leaves on a terminal."""

import re

from torchmatrix.usercode.runs.output import DECIMAL

TQDM = re.compile(
    r"(?:(?<! ) *\d{1,3}%\|[^|]*\| *|(?<![\w.]))"
    r"(?P<done>\d[\d.]*[kMG]?)(?:/(?P<total>[\d.?]+[kMG]?)|[A-Za-z]+) "
    r"\[[\d:]+(?:<[\d:?]+)?, *[\d.?]+ ?\w*/\w+(?P<postfix>, .*?)?\](?![,\]])"
)
_CONTROL = re.compile(r"(\n|\r|\x08+|\x1b\[\d*A|\x1b\[2K)")
_STYLE = re.compile(r"\x1b\[[\d;?]*[mhl]|\x1b\[0?K|\x1b\]8;[^\x1b]*\x1b\\")
_FRAMES = re.compile(r"(?m)^(Traceback \(most recent call last\):\n)(?:[ \t].*\n)+")


def screen_lines(output: str) -> list[str]:
    """Without colours, blank lines, the frames of tracebacks, and text that was overwritten.

    A bar that is wiped as it ends, as with `leave=False`, leaves the figures that it last showed.
    """
    text = _FRAMES.sub(r"\1", _STYLE.sub("", output.replace("\r\n", "\n")))
    rows: list[list[str]] = [[]]
    wiped: list[str] = []
    row, is_at_start = 0, False
    for piece in filter(None, _CONTROL.split(text)):
        if piece == "\n":
            row, is_at_start = row + 1, True
            if row == len(rows):
                rows.append([])
        elif piece in ("\r", "\x1b[2K") or piece[0] == "\x08":
            is_at_start = True
        elif _CONTROL.fullmatch(piece):  # the cursor goes up, as for nested progress bars
            row, is_at_start = max(0, row - int(piece[2:-1] or 1)), True
        else:
            if is_at_start:
                if piece.isspace():
                    wiped += _figures_of_bar("".join(rows[row]))
                rows[row].clear()
            rows[row].append(piece)
            is_at_start = False
    return [line for line in map("".join, rows) if line.strip()] + wiped


def _figures_of_bar(line: str) -> list[str]:
    """Without its count, which is that of whenever it was last drawn."""
    bar = TQDM.search(line)
    text = f"{line[: bar.start()]} <wiped bar>{bar['postfix'] or ''}" if bar else ""
    return [text] if DECIMAL.search(text) else []
