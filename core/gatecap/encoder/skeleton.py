"""Fill an encoder skeleton from its publisher's safetensors file, with no torch."""

from pathlib import Path

import numpy as np
import onnx
from safetensors import safe_open

# Keys of an empty initializer's `metadata_props`: the publisher's tensor that fills it, the
# offset into that tensor's elements, and whether the graph holds it transposed.
TENSOR_KEY, OFFSET_KEY, TRANSPOSED_KEY = "gatecap.tensor", "gatecap.offset", "gatecap.transposed"


def fill_skeleton(skeleton: Path, weights: Path, output: Path) -> None:
    model = onnx.load(skeleton)
    with safe_open(weights, framework="numpy") as published:
        for initializer in model.graph.initializer:
            recipe = {entry.key: entry.value for entry in initializer.metadata_props}
            if TENSOR_KEY not in recipe:
                continue
            shape, offset = tuple(initializer.dims), int(recipe[OFFSET_KEY])
            values = published.get_tensor(recipe[TENSOR_KEY]).reshape(-1)
            values = values[offset : offset + np.prod(shape)]
            if TRANSPOSED_KEY in recipe:
                values = values.reshape(shape[::-1]).T
            initializer.raw_data = values.astype("<f4").tobytes()
    output.write_bytes(model.SerializeToString())
