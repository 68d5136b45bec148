"""Take an encoder's weights out of its graph, noting where the publisher's file has each."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from safetensors import safe_open

from gatecap.encoder.skeleton import OFFSET_KEY, TENSOR_KEY, TRANSPOSED_KEY

_MIN_REMOVED = 256  # elements
_FINGERPRINT = 64
# An attention layer may be published as one tensor, and exported as query, key and value.
_SLICES = 3


def strip_weights(model: onnx.ModelProto, weights: Path) -> None:
    """A weight that the exporter changed has no match, and stays in the graph."""
    with safe_open(weights, framework="numpy") as file:
        published = {name: file.get_tensor(name).reshape(-1) for name in sorted(file.keys())}
    starts = {
        values[offset : offset + _FINGERPRINT].tobytes(): (name, offset)
        for name, values in published.items()
        for offset in range(0, values.size, max(values.size // _SLICES, 1))
    }
    for initializer in model.graph.initializer:
        for values, notes in _layouts(numpy_helper.to_array(initializer)):
            name, offset = starts.get(values[:_FINGERPRINT].tobytes(), ("", 0))
            if name and np.array_equal(values, published[name][offset : offset + values.size]):
                initializer.ClearField("raw_data")
                for key, value in {TENSOR_KEY: name, OFFSET_KEY: str(offset), **notes}.items():
                    initializer.metadata_props.add(key=key, value=value)
                break


def needed_ranges(skeleton: onnx.ModelProto, weights: Path) -> list[list[int]]:
    """The byte ranges of the file's header, and of the stretch with the skeleton's tensors."""
    with weights.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        first = file.tell()
    offsets = [
        first + offset
        for initializer in skeleton.graph.initializer
        for note in initializer.metadata_props
        if note.key == TENSOR_KEY
        for offset in header[note.value]["data_offsets"]
    ]
    return [[0, first], [min(offsets), max(offsets)]] if offsets else []


def _layouts(values: np.ndarray) -> Iterator[tuple[np.ndarray, dict[str, str]]]:
    if values.dtype == np.float32 and values.size >= _MIN_REMOVED:
        yield values.reshape(-1), {}
        if values.ndim == 2:
            yield values.T.reshape(-1), {TRANSPOSED_KEY: "true"}
