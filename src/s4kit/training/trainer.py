"""Lightning's trainer, as the config describes it, with its callbacks and loggers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers import Logger, WandbLogger
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy

from s4kit.credentials import redacted
from s4kit.training.building import Config, ConfigError, build
from s4kit.training.devices import accelerator_for
from s4kit.training.loop import take_over
from s4kit.training.processes import launcher_settings
from s4kit.training.report import Progress
from s4kit.training.saving import Checkpointer


def build_trainer(config: Config, folder: Path, wandb_id: str) -> Trainer:
    options, wandb = config["trainer"], config.get("wandb")
    loggers = _build_each(config, "logger", Logger)
    if wandb and wandb["mode"] != "disabled":
        loggers.append(build(wandb, "wandb", save_dir=folder, id=wandb_id))
    callbacks = _build_each(config, "callbacks", Callback)
    savers = [callback for callback in callbacks if isinstance(callback, Checkpointer)]
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if options.get("enable_progress_bar", True) and not has_bar:
        callbacks.append(Progress())
    trainer: Trainer = build(
        options,
        "trainer",
        accelerator=accelerator_for(config["backend"], options.get("accelerator", "auto")),
        default_root_dir=folder,
        callbacks=callbacks,
        logger=loggers,
        **launcher_settings(options),
    )
    if not isinstance(trainer.strategy, SingleDeviceStrategy | DDPStrategy):
        raise ConfigError("trainer.strategy must be auto or ddp: checkpoints hold whole weights")
    take_over(trainer, [saver.between_steps for saver in savers])
    return trainer


def _build_each(config: Config, key: str, kind: type) -> list[Any]:
    parts = []
    for name, section in (config.get(key) or {}).items():
        if section:
            parts.append(build(section, f"{key}.{name}"))
            if not isinstance(parts[-1], kind):
                raise ConfigError(f"{key}.{name} must be a Lightning {kind.__name__}")
    return parts


def wandb_loggers(trainer: Trainer) -> list[WandbLogger]:
    return [logger for logger in trainer.loggers if isinstance(logger, WandbLogger)]


@contextmanager
def logging_run(trainer: Trainer, config: Config) -> Iterator[None]:
    """Give the loggers the config, and end W&B's run, which would swallow a sweep's next job."""
    runs = [logger.experiment for logger in wandb_loggers(trainer)]
    exit_code = 1
    try:  # not `with run`, which prints a traceback for any error, and for Ctrl-C
        for logger in trainer.loggers:
            logger.log_hyperparams(redacted(config))
        yield
        exit_code = 0
    finally:
        for wandb_run in runs:
            wandb_run.finish(exit_code)
