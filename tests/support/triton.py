"""Watching and disturbing a real Triton."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
from tritonclient.grpc import service_pb2


def triton_processes(parent_pid) -> list[psutil.Process]:
    """The server under a process that the test started, then its models' stubs."""
    children = psutil.Process(parent_pid).children(recursive=True)
    return [child for child in children if child.name().startswith("triton")]


class Tap:
    """Passes calls on to Triton. It records each inference, and can hold those of a model back."""

    def __init__(self, address):
        self.calls = []  # (model, batch size)
        self.cancelled = 0
        self.holding = 0
        self._held_model = None
        self._probed = ()
        self._changed = threading.Condition()
        self._upstream = grpc.insecure_channel(address)
        self._server = grpc.server(ThreadPoolExecutor(32), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def hold(self, model):
        """Hold back the calls to one model, or to none."""
        with self._changed:
            self._held_model = model
            self._changed.notify_all()

    def close(self):
        self.hold(None)
        self._server.stop(None).wait()
        self._upstream.close()

    def service(self, details):
        def forward(data, context):
            upstream = self._upstream.unary_unary(details.method)
            try:
                if details.method.endswith("/ModelInfer"):
                    return self._infer(upstream, data, context)
                return upstream(data)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.unary_unary_rpc_method_handler(forward)

    def _infer(self, upstream, data, context):
        request = service_pb2.ModelInferRequest.FromString(data)
        # The gateway's own probe may come at any time. It is a black picture, and then a step
        # whose last input is one of that picture's outputs.
        if request.model_name == "perception" and not any(request.raw_input_contents[0]):
            reply = upstream(data)
            self._probed = service_pb2.ModelInferResponse.FromString(reply).raw_output_contents
            return reply
        if request.raw_input_contents[-1] not in self._probed:
            with self._changed:
                self.holding += 1
                self._changed.wait_for(lambda: self._held_model != request.model_name)
                self.holding -= 1
                self.calls.append((request.model_name, request.inputs[0].shape[0]))
                self.cancelled += not context.is_active()
        return upstream(data)
