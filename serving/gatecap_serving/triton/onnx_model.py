"""An `onnxruntime` backend for the PyTriton wheel, which has only the Python one.

It lets that server run the same configs as NVIDIA's container. Triton runs this file in its own
environment, where gatecap is not installed.
"""

import importlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

utils: Any = importlib.import_module("triton_python_backend_utils")


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        file_name = config.get("default_model_filename") or "model.onnx"
        path = Path(arguments["model_repository"], arguments["model_version"], file_name)
        options = onnxruntime.SessionOptions()
        # As in the real backend, a config that is silent gets every core, or here `--threads`.
        threads = config["parameters"].get("intra_op_thread_count", {}).get("string_value")
        options.intra_op_num_threads = int(threads or os.environ.get("GATECAP_ENCODER_THREADS", 0))
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._inputs = [tensor["name"] for tensor in config["input"]]
        self._outputs = [tensor["name"] for tensor in config["output"]]

    def execute(self, requests: list[Any]) -> list[Any]:
        """Run the requests as one batch, as the real backend does.

        Triton passes several only under `dynamic_batching`, which no config for a CPU has: with
        dynamic int8, one photo's result would depend on the rest.
        """
        parts = {
            name: [utils.get_input_tensor_by_name(x, name).as_numpy() for x in requests]
            for name in self._inputs
        }
        try:
            inputs = {name: np.concatenate(arrays) for name, arrays in parts.items()}
            outputs = self._session.run(self._outputs, inputs)
        except Exception as error:
            return [utils.InferenceResponse(error=utils.TritonError(str(error))) for _ in requests]
        ends = np.cumsum([len(array) for array in parts[self._inputs[0]]])[:-1]
        return [
            utils.InferenceResponse(list(map(utils.Tensor, self._outputs, arrays)))
            for arrays in zip(*(np.split(output, ends) for output in outputs), strict=True)
        ]
