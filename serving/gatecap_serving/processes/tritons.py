"""With `--start-triton`, the parent runs one Triton for each bundle that a worker has open."""

import threading
from typing import TYPE_CHECKING

from gatecap.bundle.folder import Bundle
from gatecap_serving.settings import Settings

if TYPE_CHECKING:
    from gatecap_serving.triton.supervised import SupervisedTriton


class Tritons:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._running: dict[str, SupervisedTriton] = {}
        self._loans: list[tuple[object, str]] = []  # borrower and model
        self._lock = threading.Lock()

    def open(self, borrower: object, bundle: Bundle) -> str:
        """The address."""
        # Imported here, so that other gateways start without tritonclient and onnx.
        from gatecap_serving.triton.supervised import SupervisedTriton

        model, settings = bundle.manifest.model_id, self._settings
        with self._lock:
            if model not in self._running:
                self._running[model] = SupervisedTriton(
                    bundle, settings.precision, settings.threads
                )
            self._loans.append((borrower, model))
            return self._running[model].address

    def restart_soon(self, model: str) -> None:
        if triton := self._running.get(model):
            triton.restart_soon()

    def close(self, borrower: object, model: str) -> None:
        with self._lock:
            self._loans.remove((borrower, model))
            if all(model != other for _, other in self._loans):
                self._running.pop(model).close()

    def close_all(self, borrower: object) -> None:
        for loan in [x for x in list(self._loans) if x[0] is borrower]:
            self.close(*loan)
