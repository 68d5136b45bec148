"""Named tensors and a note in JSON, in one safetensors file. Nothing is ever pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gatecap.errors import SetupError
from gatecap.files import atomic_file

Tensors = dict[str, Tensor]


def write_tensors(path: Path, groups: Mapping[str, Mapping[str, Tensor]], note: Any = None) -> None:
    flat = {
        # Copies, since tied weights share memory and safetensors refuses that.
        f"{group}.{name}": tensor.detach().cpu().contiguous().clone()
        for group, tensors in groups.items()
        for name, tensor in tensors.items()
    }
    with atomic_file(path) as draft:
        save_file(flat, draft, {"note": json.dumps(note)})


def read_tensors(path: Path) -> tuple[dict[str, Tensors], Any]:
    groups: dict[str, Tensors] = {}
    try:
        with safe_open(path, framework="pt") as file:
            for key in file.keys():  # noqa: SIM118 - it cannot be iterated
                group, _, name = key.partition(".")
                groups.setdefault(group, {})[name] = file.get_tensor(key)
            return groups, json.loads(file.metadata()["note"])
    except (OSError, SafetensorError) as error:
        raise SetupError(f"cannot read {path}: {error}. Delete it and train again.") from error
