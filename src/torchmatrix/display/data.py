"""JSON for programs. Fields may be added, and are never taken away."""

import json
from typing import Any

import msgspec

from torchmatrix.builds.build import Build
from torchmatrix.masking import masked_data

Json = dict[str, Any]


def to_json(data: Json) -> str:
    return json.dumps(masked_data(data), indent=1) + "\n"


def build_data(build: Build) -> Json:
    return dict(msgspec.to_builtins(build))
