"""Captioning on Ray Data. Workers only read: the state and the output stay with this process."""

import logging
import os
import pickle
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from typing import Any
from unittest import mock

from gatecap import GatecapError, SetupError
from gatecap.runtime.cores import core_count
from gatecap_client.job.engines import Engine, LocalModel, Task, complete
from gatecap_client.results import Photo, Result

LOCAL = "local"
# A dataset starts from a list, so a long job is a series of them. Each starts its own workers.
_DATASET_PHOTOS = 20_000
# The most that one lost worker has to do again.
_BLOCK_PHOTOS = 16


class CaptionWorker:
    """Rows hold pickles, since Arrow's strings cannot hold every file name."""

    def __init__(self, model: LocalModel, task: Task) -> None:
        self._task = task
        self._failure: GatecapError | None = None
        try:
            self._model = model.load(task.limits)
        except GatecapError as error:
            self._failure = error  # Raised from here, it would make Ray start the worker again.

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        photo: Photo = pickle.loads(row["photo"])
        if self._failure is not None:
            return {"result": pickle.dumps(self._failure)}
        if photo.stamp and not os.path.lexists(photo.path):
            photo = replace(photo, problem="a Ray worker cannot see the file at the same path")
        (result,) = complete(self._model, [self._task.begin(self._model, photo)])
        return {"result": pickle.dumps(result)}


def on_ray(address: str, model: LocalModel, task: Task, workers: int | None) -> Engine:
    """Results come in any order. `workers=None` fills the cluster."""
    if find_spec("ray") is None:
        raise SetupError('--ray needs Ray. In a clone of gatecap, run: pip install ".[ray]"')
    # Workers have their own working folder.
    folder = model.folder and model.folder.absolute()
    model = replace(model, folder=folder, threads=model.threads or 1)

    def run(photos: Iterable[Photo]) -> Generator[Result, None, None]:
        remaining = (replace(photo, path=photo.path.absolute()) for photo in photos)
        # Ray prints its notices to standard output. The results' own stream is held elsewhere.
        with redirect_stdout(sys.stderr), ExitStack() as stack:
            ray = None
            while some := list(islice(remaining, _DATASET_PHOTOS)):
                ray = ray or stack.enter_context(_connected(address, model, workers))
                yield from _caption(ray, some, model, task, workers)

    return run


def _caption(
    ray: Any, photos: list[Photo], model: LocalModel, task: Task, workers: int | None
) -> Iterator[Result]:
    blocks = -(-len(photos) // _BLOCK_PHOTOS)
    room = int(ray.cluster_resources().get("CPU", 0)) // model.threads
    rows = [{"photo": pickle.dumps(photo)} for photo in photos]
    dataset = ray.data.from_items(rows, override_num_blocks=blocks).map(
        CaptionWorker,
        fn_constructor_args=(model, task),
        compute=ray.data.ActorPoolStrategy(size=max(1, min(workers or room, blocks))),
        num_cpus=model.threads,
    )
    try:
        for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
            for pickled in batch["result"].to_pylist():
                result = pickle.loads(pickled)
                if isinstance(result, GatecapError):
                    raise SetupError(f"a Ray worker cannot load the model: {result}")
                yield result
    except ray.exceptions.RayError as error:
        raise SetupError(f"Ray stopped the job: {error}") from error


@contextmanager
def _connected(address: str, model: LocalModel, workers: int | None) -> Iterator[Any]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == LOCAL:
        # Despite its name, this keeps Ray on the loopback address on every system.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    import ray.data

    # Otherwise Ray Data's own actors set off a false alarm about restarts, on every run.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address != LOCAL:
            ray.init(address, **quiet)
        else:
            cpus = model.threads * (workers or max(1, core_count() // model.threads))
            # No public setting serves. With `include_dashboard=False` and usage statistics off, Ray
            # 2.61 still starts its API server, which asks the cloud providers' metadata addresses
            # where it runs before it looks at whether statistics are wanted.
            with mock.patch("ray._private.node.Node.start_api_server"):
                ray.init(LOCAL, num_cpus=cpus, include_dashboard=False, **quiet)
    except (OSError, RuntimeError, ValueError) as error:
        raise SetupError(f"cannot use Ray at {address}: {error}") from error
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    try:
        yield ray
    finally:
        ray.shutdown()
