"""The caches of torch and Hugging Face. They keep the files that a run adds, to download once."""

import getpass
import os
import tempfile
from contextlib import suppress
from pathlib import Path

# Each variable, with the caches in the folder that it names.
_CACHES_IN = {
    "XDG_CACHE_HOME": ("torch", "torch_extensions", "huggingface"),
    "TORCH_HOME": ("hub",),
    "HF_HOME": ("hub", "datasets", "modules", "transformers"),
    "TRITON_HOME": (".triton",),
    **dict.fromkeys(
        ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_DATASETS_CACHE", "TRANSFORMERS_CACHE"], ("",)
    ),
    **dict.fromkeys(["TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"], ("",)),
}
# These name a folder that a training writes in.
PLACE_VARIABLES = (
    *_CACHES_IN,
    *("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "MPLCONFIGDIR", "WANDB_DIR"),
)


def cache_folders() -> list[Path]:
    places = {"XDG_CACHE_HOME": "~/.cache", "TRITON_HOME": "~"}
    with suppress(KeyError, OSError):  # a container's user may have no name
        places["TORCHINDUCTOR_CACHE_DIR"] = (
            f"{tempfile.gettempdir()}/torchinductor_{getpass.getuser()}"
        )
    places |= {name: value for name in _CACHES_IN if (value := os.environ.get(name))}
    return [
        Path(place, cache).expanduser().resolve()
        for name, place in places.items()
        for cache in _CACHES_IN[name]
    ]
