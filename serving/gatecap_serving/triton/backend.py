"""The backend that calls Triton over gRPC."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tritonclient.grpc as triton
from numpy.typing import NDArray
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from gatecap.arrays import Floats, Ints, Pixels
from gatecap.backend import CPU_MAX_PHOTOS, Perception, Step, perceive_in_batches
from gatecap.bundle.folder import DECODER, ENCODER
from gatecap.bundle.manifest import ENSEMBLE, Manifest
from gatecap.bundle.triton_configs import MODEL_PARAMETER
from gatecap_serving.failures import NotReadyError, WrongBundleError

# A deadline that expires can crash Triton 2.51. This one only frees a thread that is lost anyway.
_DEADLINE = 600.0
_CHANNEL_OPTIONS = [
    # Giving any option brings back gRPC's limit of 4 MiB, which a batch can pass.
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # By default a restarted server goes unnoticed for many seconds.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
    # A connection of its own, so that closing one client touches no call of another.
    ("grpc.use_local_subchannel_pool", 1),
]


def connect(address: str) -> triton.InferenceServerClient:
    return triton.InferenceServerClient(address, channel_args=_CHANNEL_OPTIONS)


class TritonBackend:
    # The gateway sheds load itself: a queue that overflows in Triton can crash it.
    calls_at_once = 4
    probe_timeout: float | None = 10.0

    def __init__(self, address: str, manifest: Manifest) -> None:
        self.address = address
        self._manifest = manifest
        self.max_photos = CPU_MAX_PHOTOS  # until `confirm` learns more
        self._client = connect(address)

    def perceive(self, pixels: Pixels) -> list[Perception]:
        return perceive_in_batches(
            lambda batch: self._infer(ENSEMBLE, pixels=batch),
            pixels,
            self.max_photos,
            self._manifest.extra_outputs,
        )

    def step(self, token: Ints, state: Floats, condition: Floats) -> Step:
        return Step(**self._infer(DECODER, token=token, state=state, condition=condition))

    def confirm(self) -> None:
        ours = self._manifest.model_id
        for name in self._manifest.graph_names:
            with self._calling():
                config = self._client.get_model_config(name, client_timeout=_DEADLINE).config
            if (theirs := config.parameters[MODEL_PARAMETER].string_value) != ours:
                raise WrongBundleError(
                    f"Triton at {self.address} has the {name} of {theirs or 'an unnamed bundle'}, "
                    f"and this gateway has {ours}. Give both the same bundle."
                )
            if name == ENCODER:
                self.max_photos = config.max_batch_size
                # A Triton that batches photos needs one batch to run and one to be forming.
                self.calls_at_once = 2 if self.max_photos > 1 else TritonBackend.calls_at_once

    def close(self) -> None:
        self._client.close()

    def _infer(self, model: str, **tensors: NDArray[Any]) -> dict[str, NDArray[Any]]:
        inputs = []
        for name, array in tensors.items():
            inputs.append(triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
            inputs[-1].set_data_from_numpy(array)
        with self._calling():
            result = self._client.infer(model, inputs, client_timeout=_DEADLINE)
        return {
            tensor.name: result.as_numpy(tensor.name) for tensor in result.get_response().outputs
        }

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Every failure is an outage, whatever its status: while it shuts down, Triton says
        NOT_FOUND. No request can cause one, since all tensors have fixed sizes.
        """
        try:
            yield
        except InferenceServerException as error:
            self._notice(cause := error.message())
            raise NotReadyError(f"Triton at {self.address} is unavailable: {cause}") from None

    def _notice(self, cause: str) -> None:
        """Somebody else's Triton is not ours to mend."""
