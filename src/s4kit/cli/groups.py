"""The config's groups, and what happens to an experiment when a part of it is swapped."""

import logging
from collections.abc import Mapping
from typing import Any

import hydra
from omegaconf import DictConfig, OmegaConf

lazy from s4kit.training.building import takes

log = logging.getLogger(__name__)

# Each config group, and the section that it fills.
GROUPS = {
    "dataset": ("dataset",),
    "task": ("task",),
    "encoder": ("encoder",),
    "model": ("model",),
    "layer": ("model", "layer"),
    "norm": ("model", "norm"),
    "prior": ("prior",),
    "constraint": ("constraint",),
    "latent": ("task", "latent"),
    "head": ("task", "head"),
    "optimizer": ("optimizer",),
    "scheduler": ("scheduler",),
}


def require_packages(config: DictConfig, choices: Mapping[str, Any]) -> None:
    """Without its first line, Hydra puts a nested group's file at the top, where none reads it."""
    for group, place in GROUPS.items():
        if len(place) > 1 and group in config and choices.get(group):
            raise ValueError(
                f"{group}/{choices[group]}.yaml must begin with the line "
                f"`# @package {'.'.join(place)}`"
            )


def drop_leftovers(config: DictConfig, typed: Mapping[str, Any]) -> None:
    """Remove what the experiment set for a part that the command line has replaced.

    A key stays if the new part takes it, and also if it is typed or in the new part's own file, so
    that a typo is still refused.
    """
    asked_for = [".".join(GROUPS.get(key, [key.lstrip("+")])) + "." for key in typed]
    for group, place in GROUPS.items():
        key, option = ".".join(place), typed.get(group)
        section = OmegaConf.select(config, key)
        if not (isinstance(option, str) and isinstance(section, DictConfig)):
            continue
        own = OmegaConf.select(hydra.compose(f"{group}/{option}"), key) or {}
        leftovers = [
            name
            for name in map(str, section)
            if name not in own.keys()  # noqa: SIM118 - `in` alone passes over a value of ???
            and not any(wanted.startswith(f"{key}.{name}.") for wanted in asked_for)
            and not takes(section.get("_target_"), key, name)
        ]
        if leftovers:
            log.info("%s=%s does without the experiment's %s.", group, option, ", ".join(leftovers))
            kept = {name: value for name, value in section.items_ex(False) if name not in leftovers}
            OmegaConf.update(config, key, kept, merge=False, force_add=True)
