"""Which classes a classifier mistakes for which."""

from pathlib import Path
from typing import cast, override

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor
lazy from matplotlib.figure import Figure

from s4kit.tasks import Classification
from s4kit.tasks.sheets import as_csv
from s4kit.training.files import replacing
from s4kit.training.module import TaskModule

MOST_CLASSES = 2000
MOST_LABELLED = 40  # classes whose names fit along an axis


class ConfusionMatrix(Callback):
    """Writes confusion.csv and confusion.png for the test split. Other tasks' runs pass it by."""

    @override
    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = cast(TaskModule, pl_module)
        count = len(module.schema.classes)
        if isinstance(module.task, Classification) and count <= MOST_CLASSES:
            module.task.confusion = torch.zeros(
                count, count, dtype=torch.long, device=module.device
            )

    @override
    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = cast(TaskModule, pl_module)
        task, classes = module.task, module.schema.classes
        if not isinstance(task, Classification) or task.confusion is None:
            return
        own = task.confusion * (not module.is_stand_in)
        counts = trainer.strategy.reduce(own, reduce_op="sum").cpu()
        task.confusion = None
        if trainer.is_global_zero:
            folder = Path(trainer.default_root_dir)
            rows = ([name, *row] for name, row in zip(classes, counts.tolist(), strict=True))
            with replacing(folder / "confusion.csv") as file:
                file.write(as_csv([["true \\ predicted", *classes], *rows]))
            with replacing(folder / "confusion.png") as file:
                _plot(counts, classes).savefig(file, format="png", dpi=100)


def _plot(counts: Tensor, classes: tuple[str, ...]) -> Figure:
    side = 3 + 0.3 * min(len(classes), MOST_LABELLED)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.add_subplot()
    shares = counts / counts.sum(1, keepdim=True).clamp(min=1)
    axes.imshow(shares.numpy(), cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="true")
    if len(classes) <= MOST_LABELLED:
        names = [name[:14] for name in classes]
        upright = 90 if max(map(len, names)) > 2 else 0
        axes.set_xticks(range(len(names)), names, rotation=upright, parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for row, column in counts.nonzero().tolist():
            colour = "white" if shares[row, column] > 0.5 else "black"
            count = str(int(counts[row, column]))
            axes.text(column, row, count, ha="center", va="center", color=colour, size=7)
    return figure
