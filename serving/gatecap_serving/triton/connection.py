"""Opening a gRPC connection to Triton."""

import tritonclient.grpc as triton

_CHANNEL_OPTIONS = [
    # Giving any option brings back gRPC's limit of 4 MiB, which a batch's log_probs can pass.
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
