"""Help with the keys of a command line: the original's spellings, and typos."""

import difflib
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import CompactHydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from s4kit.cli.groups import GROUPS
from s4kit.credentials import is_secret

# The original's spellings of things that we have too.
SYNONYMS = {
    "model=s4": "model=stack",
    "decoder.mode=pool": "decoder.mode=mean",
    "train.state.mode=tbptt": "dataset.carry_state=true",
}
RENAMED = {
    "model/layer": "layer",
    "model.layer": "layer",
    "model.norm": "norm",
    "loader.eval_resolutions": "task.eval_resolutions",
    "model.pool.stride": "model.pool_stride",
}
REPLACED = {
    "pipeline": "experiment",
    "dataset.data_dir": "dataset.path",
    "model.layer.measure": "model.layer.init",
    "model.layer.postact": "model.layer.final_act",
    "model.layer.kernel": "model.layer.mode",
    "model.layer.backend": "backend",
    "model.bidirectional": "model.layer.bidirectional",
    "loader.l_max": "dataset.length",
    "decoder.use_lengths": "nothing: padding is always left out",
    "scheduler.T_max": "scheduler.num_training_steps",
    "model.residual": "nothing: residuals are plain sums",
    "task.loss": "task=, and for numbers head=",
    "task.metrics": "nothing: each task reports its own",
    "train.interval": "nothing: schedules count steps",
    "train.name": "wandb.name",
    "train.validate_at_start": "trainer.num_sanity_val_steps",
    "trainer.gpus": "trainer.devices",
    "tolerance.id": "train.resume=true, with a fixed hydra.run.dir",
    "train.pretrained_model_strict_load": "nothing: a run lists the weights that it leaves out",
}


def translate(argument: str) -> str:
    """Our spelling of an override, where the original's has the same values."""
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    if name in REPLACED:
        raise ValueError(f"s4kit has no {name}. In its place use {REPLACED[name]}.")
    if name in RENAMED and not value.startswith("{"):
        return f"{RENAMED[name]}{equals}{value}"
    if key == f"+{name}" and "." in name:
        return f"+{argument}"  # ++ also sets a key that is there, as it is when a run resumes
    return SYNONYMS.get(argument, argument)


def parse(arguments: Iterable[str]) -> dict[str, Any]:
    """The value of each KEY=VALUE."""
    pairs = [argument for argument in arguments if "=" in argument and argument[0] != "-"]
    overrides = OverridesParser.create().parse_overrides(pairs)
    return {override.key_or_group: override.value() for override in overrides}


def hide_secret(argument: str) -> str:
    """Move a typed secret to the environment, as Hydra and W&B record the command line."""
    key, _, typed = argument.partition("=")
    if "${" in typed or not is_secret(key.rpartition(".")[2].lstrip("+"), typed):
        return argument
    (value,) = parse([argument]).values() or [None]
    if not isinstance(value, str):
        return argument
    variable = f"S4KIT_SECRET_{re.sub(r'\W+', '_', key.lstrip('+')).upper()}"
    os.environ[variable] = value
    return f"{key}=${{oc.env:{variable}}}"


def as_override(key: str, value: Any) -> str:
    return f"{key}={_spelt(value)}"


def _spelt(value: Any) -> str:
    match value:
        case dict():
            return f"{{{','.join(f'{name}:{_spelt(inner)}' for name, inner in value.items())}}}"
        case list():
            return f"[{','.join(map(_spelt, value))}]"
        case str():
            is_plain = re.fullmatch(r"[\w/.-]+", value, re.ASCII) and parse([f"k={value}"])
            if is_plain == {"k": value}:  # and not a number or a null
                return value
            return QuotedString(value, Quote.double).with_quotes()
    return json.dumps(value)


def explain(error: CompactHydraException) -> str:
    """Hydra's message, without its search path, and with a guess at a misspelt key."""
    if isinstance(error, OverrideParseException):
        return (
            f"cannot read {error.override}. Write KEY=VALUE, as in train.ckpt=FILE, and put a "
            "value with unusual characters in two layers of quotes: \"KEY='VALUE'\"."
        )
    cause, typed = error.__cause__, re.match(r"Could not override '(.+)'", str(error))
    if typed and isinstance(cause, OmegaConfBaseException):
        key, section = typed[1], cause.parent_node
        if isinstance(section, DictConfig):
            known = [*_keys(OmegaConf.to_container(section._get_root())), *GROUPS, "experiment"]
            if key not in known:
                return f"there is no setting {key}. {_guess(key, known)}"
    message = (
        str(error).partition("Config search path")[0].replace("\n\t", " ").replace("\n\n", "\n")
    )
    return f"{message}\n{cause}" if isinstance(cause, OmegaConfBaseException) else message


def _guess(key: str, known: list[str]) -> str:
    """The key that was misspelt, or the keys whose section was left out or mistaken."""
    known = [other for other in known if not other.startswith("hydra")]
    section, _, name = key.rpartition(".")
    homonyms = [other for other in known if other.rpartition(".")[2] == name]
    beside = [other for other in known if other.rpartition(".")[0] == section]
    close = difflib.get_close_matches(name, [other.rpartition(".")[2] for other in beside], n=1)
    if homonyms:
        return f"Did you mean {' or '.join(homonyms)}?"
    if close:
        return f"Did you mean {key.removesuffix(name)}{close[0]}?"
    return "s4kit train --help lists the settings. To add a new one, put + before it."


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    for name, value in config.items():
        yield f"{prefix}{name}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{name}.")
