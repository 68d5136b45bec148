"""The Prometheus metrics. docs/serving.md describes each."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Counter, Gauge, Histogram, Info, Metric
from prometheus_client.multiprocess import MultiProcessCollector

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
PROCESS_RESTARTS = Counter("gatecap_process_restarts", "Processes started in place of dead ones.")
MODEL = Info("gatecap_model", "The model being served.")


@contextmanager
def timed(stage: str) -> Iterator[None]:
    """Count a block, or a function that it decorates, as one call of a stage."""
    began, cpu_began = time.perf_counter(), time.thread_time()
    try:
        yield
    finally:
        STAGE_SECONDS.labels(stage).observe(time.perf_counter() - began)
        STAGE_CPU_SECONDS.labels(stage).inc(time.thread_time() - cpu_began)


class AllProcesses:
    """Counters and histograms are summed from every process's files, those of dead ones too."""

    def collect(self) -> Iterator[Metric]:
        summed = MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
        yield from (metric for metric in summed if metric.type != "gauge")
        for present in (QUEUE_PHOTOS, QUEUE_BYTES, READY, MODEL):  # these keep nothing in files
            yield from present.collect()
