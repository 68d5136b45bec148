"""Fits a line into the folder that it is given, alone or under torchrun."""

import sys
from pathlib import Path

import torch

from gatecap_trainer.loop.distributed import join_processes
from gatecap_trainer.loop.fit import Stage, fit
from gatecap_trainer.recipes.schema import Fitting


def fit_line(folder):
    torch.manual_seed(0)
    line, inputs, targets = torch.nn.Linear(4, 1), torch.randn(32, 4), torch.randn(32, 1)

    def losses(step):
        rows = step.batch(len(inputs), 8)
        return {"error": torch.nn.functional.mse_loss(line(inputs[rows]), targets[rows])}

    with join_processes("cpu") as processes:
        fit(Stage("line", line, losses, 4, Fitting(learning_rate=0.1)), folder, 0, processes)


if __name__ == "__main__":
    fit_line(Path(sys.argv[1]))
