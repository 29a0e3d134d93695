"""One run from start to end: build, train or resume, evaluate, write the results."""

import logging
import secrets
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import Trainer

from s4kit.data import Splits
from s4kit.ops.backends import set_backend
from s4kit.training.building import Config, ConfigError, blaming, build, build_task
from s4kit.training.checkpoints import Checkpoint
from s4kit.training.checks import check_config
from s4kit.training.curves import plot_curves
from s4kit.training.devices import working_backend
from s4kit.training.folder import RunFolder
from s4kit.training.logs import read_log
from s4kit.training.module import TaskModule
from s4kit.training.pictures import plot_sequences
from s4kit.training.position import Record
from s4kit.training.pretrained import load_pretrained
from s4kit.training.processes import all_processes
from s4kit.training.report import count_parameters, format_metrics, summary
from s4kit.training.resuming import changes, changes_validation, starting_point
from s4kit.training.settings import Settings
from s4kit.training.signals import signals
from s4kit.training.sources import is_other_data, load_splits, saved_schema
from s4kit.training.trainer import build_trainer, logging_run, wandb_loggers

log = logging.getLogger(__name__)


def run(config: Config, output: Path) -> dict[str, Any]:
    """Do what `config` says, in the folder `output`. Returns the content of metrics.json."""
    check_config(config)
    config = config | {"data_dir": str(Path(str(config["data_dir"])).expanduser().absolute())}
    try:
        with signals.handled(), ExitStack() as cleanup:
            return _run(config, RunFolder(output), cleanup)
    except MisconfigurationException as error:
        raise ConfigError(f"trainer: {error}") from error


def _run(config: Config, folder: RunFolder, cleanup: ExitStack) -> dict[str, Any]:
    settings: Settings = build(config["train"], "train")
    training = config["mode"] == "train"
    source, checkpoint = starting_point(config, settings, folder)
    resumed = checkpoint if training else None
    ids = _ids(config, resumed)
    trainer = build_trainer(config, folder.path, ids["wandb_id"] or ids["run_id"])
    set_backend(config["backend"])
    backend = working_backend(trainer.strategy.root_device)
    if trainer.is_global_zero:
        cleanup.enter_context(folder.claim(config, ids["run_id"], source if training else None))

    splits, changed = load_splits(config, settings, checkpoint), []
    if checkpoint and source:
        changed = [*filter(changes_validation, changes(checkpoint, config))]
        changed += ["The data"] * is_other_data(config, settings, checkpoint, source, splits.schema)
    module = _build_module(config, settings, trainer, splits, checkpoint, ids)
    if resumed:
        module.resume_from(resumed)
    if trainer.is_global_zero:
        folder.start(config, resumed, source)
        if resumed and source and not _keeps_best(changed, folder, resumed, source):
            module.record = Record()
        cleanup.enter_context(logging_run(trainer, config))
        cleanup.callback(_plot_log, folder)
        print(summary(module, trainer, backend), flush=True)

    cleanup.callback(trainer.fit_loop.teardown)  # Lightning may leave the loader's workers
    with all_processes(trainer, config, folder.path):
        results = _train(trainer, module, folder) if training else _validate(trainer, module)
        if (settings.test or not training) and len(module.splits.test):
            trainer.test(module, verbose=False)
            results |= _with_prefix("test/", module.latest)
    if trainer.is_global_zero:
        print(format_metrics({k: v for k, v in results.items() if "/" in k}), flush=True)
        results |= {"backend": backend, "parameters": count_parameters(module)}
        _save_pictures(trainer, module, folder)
        folder.write_results(results)
    return results


def _ids(config: Config, resumed: Checkpoint | None) -> dict[str, Any]:
    chosen = str((config.get("wandb") or {}).get("id") or "")
    if resumed:
        return {"run_id": resumed.run_id, "wandb_id": chosen or resumed.wandb_id}
    return {"run_id": secrets.token_hex(8), "wandb_id": chosen}


def _keeps_best(changed: list[str], folder: RunFolder, resumed: Checkpoint, source: Path) -> bool:
    for key in changed:
        log.warning("%s has changed, and with it the validation: the best is chosen anew.", key)
        return False
    return folder.inherit_best(resumed, source)


def _train(trainer: Trainer, module: TaskModule, folder: RunFolder) -> dict[str, Any]:
    """Fit, and leave the module with the weights of its best validation, if it had one."""
    started, first = time.perf_counter(), module.position
    trainer.fit(module)
    seconds = time.perf_counter() - started
    if trainer.is_global_zero and first.step and first == module.position:
        log.warning(
            "This run had already ended. To train on, raise trainer.max_epochs, "
            "trainer.max_steps or train.patience."
        )
    has_best = trainer.is_global_zero and module.record.step is not None and folder.best.exists()
    best = Checkpoint.read(folder.best).state_dict if has_best else None
    if best := trainer.strategy.broadcast(best):
        module.task.load_state_dict(best)
    progress = {"epoch": module.position.epoch, "step": module.position.step, "seconds": seconds}
    return _with_prefix("train/", module.latest) | module.record.metrics | progress


def _plot_log(folder: RunFolder) -> None:
    rows = read_log(folder.csv)
    with suppress(OSError):  # it would hide the full disk's first, and worse, consequence
        if any("train/loss" in row for row in rows):
            plot_curves(rows, folder.curves)


def _validate(trainer: Trainer, module: TaskModule) -> dict[str, Any]:
    trainer.validate(module, verbose=False)
    return _with_prefix("val/", module.latest)


def _save_pictures(trainer: Trainer, module: TaskModule, folder: RunFolder) -> None:
    for name, sequences in module.pictures.items():
        path = folder.path / f"{name}.png"
        plot_sequences(sequences, module.schema, path)
        for logger in wandb_loggers(trainer):
            logger.log_image(name, [str(path)])


def _build_module(
    config: Config,
    settings: Settings,
    trainer: Trainer,
    splits: Splits,
    checkpoint: Checkpoint | None,
    ids: dict[str, Any],
) -> TaskModule:
    schema = splits.schema if checkpoint is None else saved_schema(checkpoint, splits.schema)
    torch.manual_seed(settings.seed)
    task = build_task(config, schema, copies=3 if config["mode"] == "train" else 2)
    module = TaskModule(task, schema, splits, config, ids)
    if checkpoint is not None:
        checkpoint.load_into(trainer.precision_plugin.convert_module(task))
    elif settings.pretrained_model_path is not None:
        load_pretrained(Path(settings.pretrained_model_path).expanduser(), task, schema)
    elif module.prior:
        with blaming("prior"):
            module.prior.initialise(task)
    if checkpoint is None:
        task.prepare(splits)
    return module


def _with_prefix(prefix: str, metrics: dict[str, float]) -> dict[str, Any]:
    return {name: value for name, value in metrics.items() if name.startswith(prefix)}
