"""Lines that `pip freeze` writes, and that hold only on the machine where it ran."""

import re
from urllib.parse import parse_qs

from packaging.requirements import Requirement

# Parts of conda or of a Linux distribution. PyPI lacks them, or has other versions or namesakes.
_OF_THE_SYSTEM = re.compile(
    r"pkg-resources|mkl-(fft|random|service)|(ana)?conda(-[\w-]+)?|(lib)?mamba(py)?|menuinst"
    r"|navigator-updater|ruamel-yaml-conda|python-apt|distro-info|ubuntu-[\w-]+|command-not-found"
    r"|unattended-upgrades|ufw"
)
# conda builds each package in a folder `work`. A wheel that is gone came from some cache.
_OF_A_PUBLIC_PACKAGE = re.compile(r"/(work|croot|conda-bld|feedstock_root)(/|$)|\.whl(#|$)")


def is_of_the_system(name: str, requirement: Requirement) -> bool:
    is_frozen = is_gone(requirement.url) or any(
        specifier.operator in ("==", "===") for specifier in requirement.specifier
    )
    return is_frozen and _OF_THE_SYSTEM.fullmatch(name) is not None


def is_gone(url: str | None) -> bool:
    """Whether it names a file or a folder that is not on this machine."""
    if not url or not url.startswith("file:///") or "${" in url:
        return False
    try:
        from torchmatrix.builds.listing import local_path  # `check` starts sooner without it

        return not local_path(url).exists()
    except OSError:  # another user's home
        return True


def may_be_on_the_index(url: str) -> bool:
    """A folder of the user's own is not: a package of its name would be a stranger's."""
    return _OF_A_PUBLIC_PACKAGE.search(url) is not None


def with_name(address: str) -> str:
    """`git+https://host/repo@commit#egg=name` as `name @ git+https://host/repo@commit`."""
    address = re.sub(r"^git\+(git@[^:/]+):", r"git+ssh://\1/", address)
    url, _, fragment = address.partition("#")
    if not (eggs := parse_qs(fragment).get("egg")):
        return address
    rest = "&".join(part for part in fragment.split("&") if not part.startswith("egg="))
    name = re.split(r"-\d+\.|==", eggs[0])[0]  # old releases of pip add the version
    return f"{name} @ {url}#{rest}".removesuffix("#")


def without_label(line: str) -> str:
    return re.sub(r"(==[\w.!]+)\+[\w.-]+", r"\1", line)


def relaxed(lines: tuple[str, ...], optional: tuple[str, ...], conflict: str) -> tuple[str, ...]:
    """`lines` without what the resolver says that the index lacks, where that can be spared."""
    unknown = re.findall(r"([\w.-]+) was not found in the|no versions of ([\w.-]+)", conflict)
    spared = {name for names in unknown for name in names} & set(optional)
    unbuilt = re.findall(r"no version of ([\w.-]+)\S*==[\w.!]+\+", conflict)
    names = [re.sub(r"[_.]", "-", re.split(r"[^\w.-]", line)[0].lower()) for line in lines]
    return tuple(
        without_label(line) if name in unbuilt else line
        for name, line in zip(names, lines, strict=True)
        if name not in spared
    )
