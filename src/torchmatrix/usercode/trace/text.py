"""What the trace found, as the lines under a change."""

import re
import shlex
from pathlib import Path

from torchmatrix.text import at_most
from torchmatrix.usercode.trace.divergence import Divergence, Explanation


def divergence_details(divergence: Divergence, versions: tuple[str, str]) -> list[str]:
    site, details = divergence.site, []
    if divergence.values:
        values = "; ".join(
            f"{v}: {text}" for v, text in zip(versions, divergence.values, strict=True)
        )
        details.append(
            values if divergence.subject in ("", "result") else f"{values} ({divergence.subject})"
        )
    relation = "to" if site.kind == "forward" else "in"
    where = [f"{relation} the module `{site.module}`"] if site.module else []
    where += [f"at {site.library}"] if site.library else []
    if where:
        details.append(f"The call is made {', '.join(where)}.")
    details += divergence.details
    if divergence.also_at:
        details.append(f"The same at {', '.join(at_most(divergence.also_at, 5))}.")
    if divergence.has_own_values:
        details.append(
            "The reproducer needs values from your run, which may be your data or your weights. "
            "Read it before you share it."
        )
    if divergence.is_suspect:
        details.append("This is the nearest that the trace gets. It is not shown to be the cause.")
    return details


def summary_of(explanation: Explanation, versions: tuple[str, str]) -> str:
    """Whether the causes that were found explain the whole difference."""
    between = "Between {} and {}".format(*versions)
    causes = [divergence for divergence in explanation.divergences if not divergence.is_suspect]
    extent = f" Calls were compared in steps {explanation.extent}." if explanation.extent else ""
    if not causes:
        found = "no call differs, beyond rounding" if explanation.is_whole else "no cause was found"
        return f"{between}, {found}.{extent}"
    those = "this cause explains" if len(causes) == 1 else f"these {len(causes)} causes explain"
    if not explanation.is_whole:
        return f"{between}, it is not shown that {those} the whole difference.{extent}"
    is_cut_short = any(cause.is_fatal for cause in causes)
    rest = ", up to the error. What follows it is not compared" if is_cut_short else ""
    return f"{between}, {those} the whole difference{rest}.{extent}"


def reproducer_name(divergence: Divergence) -> str:
    """Never that of a module, which a script in the same folder would then hide."""
    call = (
        divergence.origin if divergence.aspect == "none" and divergence.origin else divergence.site
    ).call
    return f"reproduce_{re.sub(r'[^a-z0-9]+', '_', call.rpartition('.')[2].lower()).strip('_')}"


def proof_lines(path: Path, versions: tuple[str, str], is_exact: bool) -> list[str]:
    command = shlex.join(["torchmatrix", "bisect", str(path), "--torch", ",".join(versions)])
    offer = [] if is_exact else [f"For the exact release: {command}"]
    return [f"Run alone on both builds, it differs too: {path}", *offer]
