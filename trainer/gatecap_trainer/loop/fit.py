"""The one training loop: seeded, resumable, and stopped by a validation score."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter

from gatecap.errors import SetupError
from gatecap_trainer.loop.distributed import Processes
from gatecap_trainer.progress import track
from gatecap_trainer.recipes.schema import Fitting
from gatecap_trainer.tensor_files import Tensors, read_tensors, write_tensors

log = logging.getLogger(__name__)

_STEPS_BETWEEN_POINTS = 20

Losses = dict[str, torch.Tensor]


@dataclass(frozen=True)
class StepContext:
    """One step of one process. All its randomness follows from the seed, so resuming is exact."""

    seed: tuple[int, ...]
    epoch: int
    step: int  # within the epoch
    processes: Processes

    def random(self) -> np.random.Generator:
        return np.random.default_rng([*self.seed, self.epoch, self.step + 1, self.processes.rank])

    def share(self, batch: np.ndarray) -> np.ndarray:
        """This process's part of a batch."""
        return batch[self.processes.rank % len(batch) :: self.processes.count]

    def batch(self, examples: int, batch_size: int) -> np.ndarray:
        """This step's share of a shuffled pass over the examples."""
        places = (self.step * batch_size + np.arange(min(batch_size, examples))) % examples
        order = np.random.default_rng([*self.seed, self.epoch]).permutation(examples)
        return self.share(order[places])


@dataclass(frozen=True)
class Stage:
    name: str
    module: nn.Module  # all that is trained
    losses: Callable[[StepContext], Losses]  # summed
    steps: int  # in an epoch
    fitting: Fitting
    # The first value decides when to stop and which weights to keep. Higher is better.
    validate: Callable[[], dict[str, float]] | None = None
    # Parts of `module` with their rates, where `fitting.learning_rate` is not for all of it.
    rates: Sequence[tuple[nn.Module, float]] = ()
    betas: tuple[float, float] = (0.9, 0.999)


@dataclass
class _Progress:
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    finished: bool = False


def fit(stage: Stage, folder: Path, seed: int, processes: Processes) -> dict[str, float]:
    """Train, or go on from `folder`. Leaves the best weights in place, and returns their scores."""
    fitter = _Fitter(stage, folder / f"{stage.name}.safetensors", processes)
    if not fitter.progress.finished:
        # `purge_step` hides the points that a killed run wrote past its checkpoint.
        path, start = folder / "curves" / stage.name, fitter.progress.step
        with SummaryWriter(path, purge_step=start) if processes.leads else nullcontext() as writer:
            fitter.run((seed, *stage.name.encode()), writer)
    stage.module.eval()
    history = fitter.progress.history
    return history[fitter.progress.best_epoch] if history else {}


def _plot(writer: SummaryWriter | None, kind: str, values: Mapping[str, Any], step: int) -> None:
    if writer:
        for name, value in values.items():
            writer.add_scalar(f"{kind}/{name}", value, step)


class _Objective(nn.Module):
    """A stage's losses as one `forward`, around which gradients can be averaged."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.module, self.forward = stage.module, stage.losses


class _Fitter:
    def __init__(self, stage: Stage, path: Path, processes: Processes) -> None:
        self.stage, self.path, self.processes = stage, path, processes
        self.module = stage.module.to(processes.device)
        self.objective: nn.Module = _Objective(stage)
        if processes.count > 1:  # a static graph may leave some parameters unused, as a stage may
            self.objective = DistributedDataParallel(self.objective, static_graph=True)
        self.rates = stage.rates or [(stage.module, stage.fitting.learning_rate)]
        self.optimiser = torch.optim.AdamW(
            [{"params": part.parameters()} for part, _ in self.rates],
            betas=stage.betas,
            weight_decay=stage.fitting.weight_decay,
            fused=True,
        )
        self.progress, self.best = _Progress(), Tensors()
        if path.exists():
            self._restore()
        processes.wait()  # all have read the checkpoint before the leader writes another

    def run(self, seed: tuple[int, ...], writer: SummaryWriter | None) -> None:
        stage, progress = self.stage, self.progress
        saved = time.monotonic()
        for step in track(range(progress.step, stage.steps * stage.fitting.epochs), stage.name):
            epoch, within = divmod(step, stage.steps)
            losses = self._step(StepContext(seed, epoch, within, self.processes), step)
            progress.step = step + 1
            if step % _STEPS_BETWEEN_POINTS == 0:
                _plot(writer, "loss", losses, step)
            if within == stage.steps - 1 and stage.validate:
                _plot(writer, "validation", self._validate(stage.validate, epoch), step)
                if epoch - progress.best_epoch >= stage.fitting.patience:
                    log.info("No gain since epoch %d, so stopping.", progress.best_epoch + 1)
                    break
            if time.monotonic() - saved >= stage.fitting.checkpoint_seconds:
                self._save()
                saved = time.monotonic()
        if self.best:
            self.module.load_state_dict(self.best)
        progress.finished = True
        self._save()

    def _step(self, context: StepContext, step: int) -> Losses:
        fitting = self.stage.fitting
        done = (step + 0.5) / (self.stage.steps * fitting.epochs)
        factor = min(done / fitting.warm_up_share, 1 - done) if fitting.schedule == "decay" else 1
        for group, (_, rate) in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor
        torch.manual_seed(int(context.random().spawn(1)[0].integers(2**62)))
        self.module.train()
        self.optimiser.zero_grad()
        losses: Losses = self.objective(context)
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            raise SetupError(
                f"the loss is {total.item()} at step {step} of {self.stage.name}. "
                "Train into a new folder with a lower learning rate."
            )
        total.backward()
        if fitting.clip_norm:
            for part, _ in self.rates:
                nn.utils.clip_grad_norm_(part.parameters(), fitting.clip_norm)
        self.optimiser.step()
        return losses

    def _validate(self, validate: Callable[[], dict[str, float]], epoch: int) -> dict[str, float]:
        self.module.eval()
        scores = {name: self.processes.leaders(score) for name, score in validate().items()}
        history, deciding = self.progress.history, next(iter(scores))
        history.append(scores)
        if scores[deciding] >= history[self.progress.best_epoch][deciding]:
            self.progress.best_epoch = epoch
            self.best = {name: x.clone() for name, x in self.module.state_dict().items()}
        shown = ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
        log.info("%s, epoch %d: %s", self.stage.name, epoch + 1, shown)
        return scores

    def _save(self) -> None:
        groups = {"module": self.module.state_dict()}
        if not self.progress.finished:
            moments = self.optimiser.state_dict()["state"]
            groups |= {"best": self.best} | {f"adam{at}": state for at, state in moments.items()}
        if self.processes.leads:
            write_tensors(self.path, groups, asdict(self.progress))

    def _restore(self) -> None:
        groups, note = read_tensors(self.path)
        self.progress, self.best = _Progress(**note), groups.pop("best", {})
        self.module.load_state_dict(groups.pop("module"))
        moments = {int(name.removeprefix("adam")): state for name, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        if not self.progress.finished:
            log.info("Resuming %s from step %d.", self.stage.name, self.progress.step)
