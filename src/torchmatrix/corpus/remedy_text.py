"""A remedy in words, for someone who goes from one release to another."""

# The upgrade page fills these in too.
PHRASES = {
    "keeps": "To keep the behaviour of {start}:",
    "alike": "To behave alike on {start} and {end}, though not as {start} does:",
    "there": "On {end}:",
    "only there": "It does not hold on {start}.",
    "warns": "It warns on {end}.",
    "borrowed": "It was measured in the case {case}.",
    "none": "No edit was measured to hold on {end}.",
}


def advice_text(title: str, start: str, end: str, *, keeps: bool, holds: bool, warns: bool) -> str:
    """It `keeps` what the original does on `start`, `holds` on `start`, and `warns` on `end`."""
    aim = "keeps" if keeps else "alike" if holds else "there"
    remarks = [*([] if holds else ["only there"]), *(["warns"] if warns else [])]
    opening, *closing = (PHRASES[name].format(start=start, end=end) for name in [aim, *remarks])
    return " ".join([opening, title, *closing])
