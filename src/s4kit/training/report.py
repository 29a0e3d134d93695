"""What a run tells its user."""

from collections.abc import Mapping
from typing import Any, cast, override

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import RichProgressBar
from pytorch_lightning.trainer.states import TrainerFn

from s4kit.training.module import TaskModule


class Report(Callback):
    """Prints a line after each validation. Unlike the progress bar, it reaches a log file."""

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != TrainerFn.FITTING or trainer.sanity_checking:
            return
        module = cast(TaskModule, pl_module)
        shown = {k: v for k, v in module.latest.items() if k == "train/loss" or k[:4] == "val/"}
        best = "  best" if module.record.validations_since == 0 else ""
        if trainer.is_global_zero:
            place = f"epoch {module.position.last_epoch:<3} step {trainer.global_step:<6}"
            print(f"{place} {format_metrics(shown)}{best}", flush=True)


class Progress(RichProgressBar):
    """Lightning's own shows `Epoch 4/-2` in a run that is counted in steps."""

    @override
    def _get_train_description(self, current_epoch: int) -> str:
        if self.trainer.max_epochs == -1:
            return f"Epoch {current_epoch}".ljust(len(self.validation_description))
        return super()._get_train_description(current_epoch)


def format_metrics(metrics: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4f}" for name, value in metrics.items())


def summary(module: TaskModule, trainer: Trainer, backend: str) -> str:
    config, splits, schema = module.config, module.splits, module.schema
    devices = f"{trainer.world_size} × {trainer.strategy.root_device.type}"
    return (
        f"model    {_describe(config['model'])}, {count_parameters(module):,} parameters\n"
        f"data     {_describe(config['dataset'])}, length {schema.length or 'varies'}: "
        f"{len(splits.train):,} train, {len(splits.val):,} val, {len(splits.test):,} test\n"
        f"backend  {backend} on {devices}, precision {trainer.precision}\n"
        f"output   {trainer.default_root_dir}"
    )


def count_parameters(module: TaskModule) -> int:
    return sum(parameter.numel() for parameter in module.task.parameters())


def _describe(section: Mapping[str, Any]) -> str:
    """A section's class, with the few options that say most about it."""
    details = [
        _describe(value) if isinstance(value, Mapping) else f"{name}={value}"
        for name, value in section.items()
        if name in ("n_layers", "d_model", "layer", "mode", "d_state", "permute") and value
    ]
    name: str = section["_target_"].rpartition(".")[2]
    return f"{name}({', '.join(details)})" if details else name
