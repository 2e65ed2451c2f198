"""Which files are taken for saved ones, before they are read."""

from pathlib import Path

_SUFFIXES = (
    *(".pt", ".pth", ".ckpt", ".bin", ".pkl", ".pickle", ".ts", ".jit", ".torchscript", ".ptl"),
    *(".pth.tar", ".pt.tar", ".ckpt.tar", ".th", ".torch", ".model", ".chkpt", ".pyth", ".t7"),
)
_OTHERS = (".safetensors", ".pt2", ".tar")  # only worth a word to a user who names one
_MAGIC = (b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5", b"version https://git-lfs")


def has_saved_suffix(name: str) -> bool:
    """Others use some of these too, so the file's first bytes have the last word."""
    return name.lower().endswith(_SUFFIXES)


def is_saved_file(path: Path) -> bool:
    """For a file that the user has named, which may have any suffix."""
    if not path.is_file():
        return False
    if path.name.lower().endswith(_SUFFIXES + _OTHERS):
        return True
    try:
        with path.open("rb") as file:
            head = file.read(512)
    except OSError:
        return False
    return head.startswith(_MAGIC) or (head.startswith(b"PK\3\4") and b"/data" in head)
