"""Samples of a generative model as it trains."""

from pathlib import Path
from typing import Any, cast, override

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.trainer.states import TrainerFn
lazy import wandb

from s4kit.nn import Autoregressive
from s4kit.ssm.options import counting
from s4kit.tasks.generation import generate
from s4kit.training.module import TaskModule
from s4kit.training.trainer import wandb_loggers


class SampleSaver(Callback):
    """At each validation, writes to samples/step-N/ and to W&B. Other tasks' runs pass it by.

    The seed stays the same, so that what changes from one set to the next is the model.
    """

    def __init__(self, n_samples: int | None = None, l_sample: int | None = None) -> None:
        self.n_samples = None if n_samples is None else counting("n_samples", n_samples)
        self.l_sample = None if l_sample is None else counting("l_sample", l_sample)

    @override
    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if isinstance(model := cast(TaskModule, pl_module).task.model, Autoregressive):
            model.initial_state(1)  # a layer that cannot stream says so before any training

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = cast(TaskModule, pl_module)
        model, schema = module.task.model, module.schema
        is_training = trainer.state.fn == TrainerFn.FITTING and not trainer.sanity_checking
        if not (isinstance(model, Autoregressive) and is_training and trainer.is_global_zero):
            return
        count = self.n_samples or (20 if schema.image else 2)
        length = self.l_sample or schema.sample_rate  # a second of sound
        samples = generate(model, count, length, seed=module.settings.seed)
        folder = Path(trainer.default_root_dir, "samples", f"step-{trainer.global_step:07}")
        files = samples.save(folder, overwrite=True)  # a resumed run may pass here again
        for logger in wandb_loggers(trainer):
            logger.log_metrics({"samples": _for_wandb(files)}, trainer.global_step)


def _for_wandb(files: list[Path]) -> Any:
    match files[0].suffix:
        case ".png":
            return [wandb.Image(str(file)) for file in files]
        case ".wav":
            return [wandb.Audio(str(file)) for file in files]
        case _:
            return wandb.Table(["text"], [[file.read_text("utf-8")] for file in files])
