"""The checkpoint format, which docs/checkpoints.md describes. Old versions must always open."""

import os
import re
import warnings
import zipfile
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, BinaryIO, get_origin

import torch
from torch import Tensor, nn

from s4kit.limits import require_readable
from s4kit.nn import Schema
from s4kit.training.building import Config, build_task
from s4kit.training.files import replacing
from s4kit.training.finite import first_bad
from s4kit.training.position import Position, Record
from s4kit.training.trust import check_plain, check_targets

FORMAT_VERSION = 1

# What a checkpoint decides. It holds no other setting, as those of loggers may be secret.
RECIPE = ("dataset", "loader", "task", "encoder", "model", "decoder", "optimizer", "scheduler")
OPTIONAL_RECIPE = ("prior", "constraint")  # null or absent where there is none
RECIPE_KEYS = {
    "train": ("seed", "monitor", "mode", "patience", "ema", "experiment"),
    "trainer": (
        "max_epochs",
        "min_epochs",
        "max_steps",
        "min_steps",
        "precision",
        "accumulate_grad_batches",
        "gradient_clip_val",
        "gradient_clip_algorithm",
        "val_check_interval",
        "check_val_every_n_epoch",
        "limit_train_batches",
        "limit_val_batches",
        "limit_test_batches",
    ),
}


def recipe_of(config: Config) -> Config:
    recipe = {name: config[name] for name in RECIPE}
    recipe |= {name: config.get(name) for name in OPTIONAL_RECIPE}
    for name, keys in RECIPE_KEYS.items():
        recipe[name] = {key: value for key, value in config[name].items() if key in keys}
    return recipe | {"data_dir": config["data_dir"]}


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """Tensors and plain containers only, so that `weights_only=True` reads it."""

    run_id: str
    wandb_id: str = ""  # where the user chose one
    config: dict[str, Any]
    choices: dict[str, str] = field(default_factory=dict)  # each config group's option
    schema: dict[str, Any]
    state_dict: dict[str, Tensor]
    epoch: int  # epochs finished
    examples: int  # examples seen in the unfinished one
    global_step: int  # optimiser steps taken
    validation_due: bool = False
    latest: dict[str, float] = field(default_factory=dict)  # the last value of each metric
    record: dict[str, Any] = field(default_factory=dict)  # the best validation so far
    optimizer: dict[str, dict[str, Any]] = field(default_factory=dict)  # by parameter name
    scheduler: dict[str, float] = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)
    callbacks: dict[str, Any] = field(default_factory=dict)
    unaveraged: dict[str, Tensor] = field(default_factory=dict)  # where state_dict is an average
    processes: list[dict[str, Any]] = field(default_factory=list)  # what each keeps of its own

    @property
    def position(self) -> Position:
        return Position(self.epoch, self.examples, self.global_step, self.validation_due)

    def write(self, path: Path) -> None:
        content = {"format": "s4kit", "format_version": FORMAT_VERSION, **vars(self)}
        with replacing(path) as file:
            try:
                torch.save(content, file)
            except RuntimeError as error:  # torch's internal error hides a full disk's own
                raise error.__context__ or error from None
            file.flush()
            require_plain_values(file.name)

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        content = _unpickle(path)
        if not isinstance(content, dict) or content.get("format") != "s4kit":
            raise ValueError(
                f"{path} is not an s4kit checkpoint. For the weights of a state-spaces/s4 layer, "
                "use s4kit.interop.load_s4_block."
            )
        version = content.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(
                f"{path} has checkpoint format {version}, and this s4kit reads up to "
                f"{FORMAT_VERSION}. Upgrade s4kit."
            )
        try:
            if type(version) is not int or version != FORMAT_VERSION:
                raise ValueError("it has no valid format_version")
            checkpoint = cls(**{f.name: content[f.name] for f in fields(cls) if f.name in content})
            checkpoint._check()
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is a damaged s4kit checkpoint: {cause}") from error
        return checkpoint

    def _check(self) -> None:
        for each in fields(self):
            value, kind = getattr(self, each.name), get_origin(each.type) or each.type
            if not isinstance(value, kind) or (isinstance(value, int) and not 0 <= value < 2**63):  # type: ignore[arg-type]
                raise ValueError(f"its {each.name} is of the wrong kind")
        if not re.fullmatch(r"[\w-]+", self.run_id) or re.search(r"[/\\]", self.wandb_id):
            raise ValueError("its id is not a plain name")  # W&B makes a path of it
        for name in "config", "choices", "record", "latest", "scheduler":
            check_plain(getattr(self, name), name)
        recipe_of(self.config)
        Schema(**self.schema)
        Record(**self.record)
        if not all(isinstance(state, dict) for state in self.optimizer.values()):
            raise ValueError("its optimizer is of the wrong kind")
        if any(own.keys() != {"carried", "tally"} for own in self.processes):
            raise ValueError("its processes are of the wrong kind")
        for weights in self.state_dict, self.unaveraged:
            for name, value in weights.items():
                if not (isinstance(name, str) and _is_dense(value)):
                    raise ValueError(f"its weight {name} is not a plain tensor")
            if bad := first_bad(weights):
                raise ValueError(f"its weight {bad} is not finite")

    def recipe(self, trust: bool) -> Config:
        """The config that carries over, checked for anything unsafe."""
        recipe = recipe_of(self.config)
        for name, section in recipe.items():
            if not trust:
                check_targets(section, name)
        return recipe

    def load_into(self, task: nn.Module) -> None:
        try:
            task.load_state_dict(self.state_dict)
        except RuntimeError as error:
            first = str(error).splitlines()[1].strip()
            raise ValueError(
                "the checkpoint's weights do not fit the model. Leave out overrides that change "
                f"its shape.\n{first[:300]}"
            ) from error


def require_plain_values(saved: str | BinaryIO) -> None:
    for name in torch.serialization.get_unsafe_globals_in_checkpoint(saved):
        raise ValueError(
            f"a checkpoint that holds a {name} could not be read back. A schema, a carried "
            "state and a callback's state may hold only tensors and Python's plain values."
        )


def load(checkpoint: str | os.PathLike[str], *, trust: bool = False) -> nn.Module:
    """The trained model, on the CPU and in evaluation mode. It takes data in its own units.

    `trust=True` lets the checkpoint import and call classes from outside s4kit.
    """
    saved = Checkpoint.read(Path(checkpoint))
    with torch.random.fork_rng(devices=[]):  # initial weights must not use up the caller's draws
        task = build_task(saved.recipe(trust), Schema(**saved.schema))
    saved.load_into(task)
    return task.model.eval()


def _unpickle(path: Path) -> Any:
    if not path.is_file():
        advice = "A run keeps its own in checkpoints/last.ckpt and checkpoints/best.ckpt."
        if path.name == "best.ckpt" and path.with_name("last.ckpt").is_file():
            advice = "A run writes it at its first validation. Until then, use last.ckpt."
        raise FileNotFoundError(f"there is no checkpoint file at {path}. {advice}")
    require_readable(path, path.stat().st_size)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            _verify(file, path.stat().st_size)
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # what torch raises depends on where the bytes go wrong
            raise ValueError(
                f"{path} is not an s4kit checkpoint: it is cut short, damaged, or holds more than "
                "tensors and plain values."
            ) from error


def _verify(file: BinaryIO, size: int) -> None:
    """Torch neither reads its archive's checksums nor limits what the archive unpacks to."""
    with zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > size or archive.testzip():
            raise zipfile.BadZipFile
    file.seek(0)


def _is_dense(value: Any) -> bool:
    """A view can claim any size."""
    is_plain = isinstance(value, Tensor) and value.layout == torch.strided and value.is_cpu
    return is_plain and not value.is_nested and value.nbytes <= value.untyped_storage().nbytes()
