"""Reading a run's data, and holding it against what its checkpoint was trained on."""

import io
from dataclasses import asdict, replace
from pathlib import Path

import torch

from s4kit.data import Splits, Store
from s4kit.nn import Schema
from s4kit.training.building import Config, ConfigError, build
from s4kit.training.checkpoints import Checkpoint, require_plain_values
from s4kit.training.folder import RunFolder
from s4kit.training.resuming import changes
from s4kit.training.seeding import reseed
from s4kit.training.settings import Settings


def load_splits(config: Config, settings: Settings, checkpoint: Checkpoint | None) -> Splits:
    writable = _writable(config, checkpoint) if checkpoint and settings.is_wary else None
    store = Store(Path(config["data_dir"]), config["download"], config["mirror"], writable)
    reseed(settings.seed)
    splits = build(config["dataset"], "dataset").load(store)
    if not isinstance(splits, Splits):
        raise ConfigError(f"dataset: load must give a s4kit.data.Splits, not {type(splits)}")
    saved = io.BytesIO()  # now, and not at the first checkpoint, with an epoch's work to lose
    torch.save(asdict(splits.schema), saved)
    saved.seek(0)
    require_plain_values(saved)
    return splits


def _writable(config: Config, checkpoint: Checkpoint) -> tuple[Path, ...]:
    """The places that the user chose, and not the file. With downloads on, data_dir is one."""
    changed = changes(checkpoint, config)
    chosen = [now for key, (_, now) in changed.items() if key.startswith("dataset.")]
    chosen += [config["data_dir"]] * bool(config["download"])
    return tuple(Path(place).expanduser() for place in chosen if place and isinstance(place, str))


def is_other_data(
    config: Config, settings: Settings, checkpoint: Checkpoint, source: Path, found: Schema
) -> bool:
    """Whether the files differ from the checkpoint's, which they may only at the user's word.

    So a stranger's checkpoint cannot have a file read whose content its author does not know.
    """
    saved, path = checkpoint.schema.get("fingerprint"), config["dataset"].get("path")
    if not found.fingerprint or found.fingerprint == saved:
        return False
    # In a checkpoint without a fingerprint, a table's splits shared out the rows to come too.
    is_cut_elsewhere = not saved and bool(found.timing.get("to_come"))
    if settings.new_data or {"dataset.path", "dataset._target_"} & {*changes(checkpoint, config)}:
        return bool(saved) or is_cut_elsewhere
    if is_cut_elsewhere:
        raise ConfigError(
            f"{source} split {path} with its last rows, which have no target. They are now left "
            "out, so the held-out part would hold trained examples. Start a new run, or go on "
            "regardless with train.new_data=true."
        )
    if saved:
        raise ConfigError(
            f"the data in {path or config['data_dir']} is not what {source} was trained on, so its "
            "held-out part may hold trained examples. Start a new run, fine-tune with "
            "train.pretrained_model_path, or go on regardless with train.new_data=true."
        )
    if path and settings.is_wary and not RunFolder(source.parent.parent).was_written_here():
        raise ConfigError(
            f"{source} asks to read {path}, and does not show that it was trained on it. If that "
            "is the data that you mean, add train.new_data=true."
        )
    return False


def saved_schema(checkpoint: Checkpoint, found: Schema) -> Schema:
    """The weights keep the pre-processing that they were trained with."""
    saved = Schema(**checkpoint.schema)
    coding = "channels", "levels", "order", "vocabulary", "quantization", "sample_rate"
    for name in (*coding, "classes", "target_names", "horizon"):
        if getattr(saved, name) != getattr(found, name):
            raise ConfigError(f"dataset: the checkpoint was trained on data with other {name}")
    if saved.horizon and saved.length != found.length:
        raise ConfigError(f"dataset: the checkpoint needs dataset.lookback={saved.length}")
    return replace(saved, fingerprint=found.fingerprint)
