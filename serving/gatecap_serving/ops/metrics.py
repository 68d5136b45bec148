"""The Prometheus metrics. docs/serving.md describes each."""

from prometheus_client import Counter, Gauge, Histogram, Info

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

REQUESTS = Counter("gatecap_requests", "Finished requests.", ["route", "code"])
REQUEST_SECONDS = Histogram(
    "gatecap_request_seconds", "Time to answer a request.", ["route"], buckets=_SECONDS
)
STAGE_SECONDS = Histogram(
    "gatecap_stage_seconds", "Time in one call of a stage.", ["stage"], buckets=_SECONDS
)
STAGE_CPU_SECONDS = Counter(
    "gatecap_stage_cpu_seconds", "CPU time of the threads that call a stage.", ["stage"]
)
ENCODER_PHOTOS = Histogram(
    "gatecap_encoder_photos", "Photos that share an encoder call.", buckets=(1, 2, 4, 8, 16, 32)
)
STEP_PHOTOS = Histogram(
    "gatecap_step_photos", "Photos that share a decoder step.", buckets=(1, 2, 4, 8, 16, 32, 64)
)
QUEUE_PHOTOS = Gauge("gatecap_queue_photos", "Photos waiting or being captioned.")
QUEUE_BYTES = Gauge("gatecap_queue_bytes", "Bytes of requests held.")
DROPPED_CONNECTIONS = Counter(
    "gatecap_dropped_connections", "HTTP connections that the gateway cut off.", ["reason"]
)
READY = Gauge("gatecap_ready", "1 while the gateway is ready.")
RELOADS = Counter("gatecap_reloads", "Tries at loading a new bundle.", ["result"])
MODEL = Info("gatecap_model", "The model being served.")
