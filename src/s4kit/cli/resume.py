"""Configs that come from a checkpoint, and the command that leads back to one."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from s4kit.cli.groups import GROUPS
from s4kit.cli.overrides import as_override
from s4kit.credentials import redacted
from s4kit.training.checkpoints import OPTIONAL_RECIPE, RECIPE, RECIPE_KEYS, Checkpoint, recipe_of
from s4kit.training.resuming import leaves
from s4kit.training.trust import check_targets, foreign_targets

# What a fine-tuning run decides for itself: how the model trains, not what it is.
_HOW_IT_TRAINS = (
    *("dropout", "dropinp", "tie_dropout", "checkpoint_activations"),
    *("layer.lr", "layer.wd", "layer.dropout", "layer.tie_dropout", "layer.drop_kernel"),
)
_NOT_REPEATED = tuple(
    f"train.{name}" for name in ("ckpt", "trust", "new_data", "resume", "pretrained_model_path")
)


def register(path: Path, given: Mapping[str, Any]) -> dict[str, str]:
    """Store the config "checkpoint": the file's recipe over this machine's defaults.

    Returns the option of each group that the recipe was made with.
    """
    checkpoint = Checkpoint.read(path)
    trust = given.get("train.trust") is True
    recipe = checkpoint.recipe(trust)
    choices = {group: option for group, option in checkpoint.choices.items() if group in GROUPS}
    trained = recipe["train"].get("experiment")
    if given.get("experiment") not in (None, trained):
        raise ValueError(
            f"{path} belongs to experiment={trained}, not {given['experiment']}. The file holds "
            "its whole config, so leave experiment out."
        )
    recipe["download"] = False  # a folder that the file names is only ever read
    if not Path(str(recipe["data_dir"])).is_dir() or (given.get("download") and not trust):
        del recipe["data_dir"]
    chosen = [group for group in GROUPS if group in given and given[group] != choices.get(group)]
    defaults = ["base", "_self_", *({group: None} for group in chosen), {"experiment": None}]
    ConfigStore.instance().store("checkpoint", {"defaults": defaults} | _without(recipe, chosen))
    return choices


def _without(config: dict[str, Any], groups: list[str], at: tuple[str, ...] = ()) -> dict[str, Any]:
    """Empty the groups' sections, so that new options replace the saved ones and do not merge."""
    cleared = any(GROUPS[group] == at for group in groups)
    return {
        name: _without(value, groups, (*at, name))
        if isinstance(value, dict) and (*at, name) in GROUPS.values()
        else value
        for name, value in config.items()
        if not cleared or (*at, name) in GROUPS.values()
    }


def adopt_pretrained_model(config: DictConfig, typed: Iterable[str]) -> None:
    """Give a fine-tuning run the architecture of its weights, under the keys that were typed."""
    path = Path(str(config.train.pretrained_model_path)).expanduser()
    saved = Checkpoint.read(path).config["model"]
    if config.train.get("trust") is not True:
        check_targets(saved, "model")
    model, absent = OmegaConf.create({"model": saved}), object()
    kept = [f"model.{key}" for key in _HOW_IT_TRAINS]
    kept = [key for key in kept if OmegaConf.select(model, key, default=absent) is not absent]
    for key in (*kept, *(".".join(GROUPS.get(key, [key])) for key in typed)):
        value = OmegaConf.select(config, key, default=absent)
        if key.partition(".")[0] == "model" and value is not absent:
            OmegaConf.update(model, key, value, merge=False, force_add=True)
    config.model = model.model


def resume_command(checkpoint: Path, output: Path, config: DictConfig, base: Path) -> str:
    """The command that continues a run in place, with every setting that its file won't carry."""
    now: Any = OmegaConf.to_container(config)  # unresolved, so the environment's secrets stay there
    defaults: Any = OmegaConf.to_container(OmegaConf.load(base))
    del defaults["defaults"], defaults["hydra"]
    settings: dict[str, Any] = {"train.ckpt": str(checkpoint), "hydra.run.dir": str(output)}
    if any(foreign_targets(recipe_of(now), "config")):
        settings["train.trust"] = True
    arguments = [as_override(key, value) for key, value in settings.items()]
    return shlex.join(["s4kit", "train", *arguments, *_differences(defaults, redacted(now))])


def _differences(before: dict[str, Any], now: dict[str, Any], at: str = "") -> Iterator[str]:
    for name in before | now:
        key, section = f"{at}{name}", at.removesuffix(".")
        is_carried = key in (*RECIPE, *OPTIONAL_RECIPE) or name in RECIPE_KEYS.get(section, ())
        if is_carried or key in _NOT_REPEATED:
            continue
        if name not in now:
            yield f"~{key}"
        elif name not in before:
            yield from (f"++{as_override(*leaf)}" for leaf in leaves({key: now[name]}))
        elif isinstance(before[name], dict) and isinstance(now[name], dict):
            yield from _differences(before[name], now[name], f"{key}.")
        elif before[name] != now[name]:
            yield as_override(key, now[name])
