"""From a section of the config to the object that it describes."""

import difflib
import inspect
import re
import sys
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from s4kit.nn import Schema, SequenceModel
from s4kit.tasks import Task
from s4kit.training.memory import weights_within_memory

type Config = dict[str, Any]  # plain containers, with interpolations resolved

_SCALARS = {"bool": bool, "int": int, "float": float | int, "str": str, "None": type(None)}
_BUILT_BY_THEIR_OWNER = ("model.layer", "model.norm", "task.latent", "task.head")
_BELONGS_TO = {
    "task.latent": "A latent belongs to a VAE: try experiment=digits-vae.",
    "task.head": "A head belongs to regression or a VAE: try experiment=synthetic or digits-vae.",
}


class ConfigError(ValueError):
    """A setting is wrong. The message starts with its place in the config."""


def build(section: Mapping[str, Any], key: str, /, **arguments: Any) -> Any:
    """Call the section's `_target_` with its options and `arguments`. `key` is for errors."""
    check_options(section, key)
    # Called here and not by Hydra, which would turn a dataclass argument into a config.
    with blaming(key):
        return instantiate(section, _partial_=True, _convert_="all")(**arguments)


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Report a refusal as a mistake in this section of the config."""
    try:
        yield
    except ConfigError:
        raise
    except InstantiationException as error:
        raise ConfigError(f"{key}: {error.__cause__ or error}") from error
    except (ArithmeticError, RuntimeError, TypeError, ValueError) as error:
        raise ConfigError(f"{key}: {str(error).partition('Exception raised from')[0]}") from error


def build_task(config: Config, schema: Schema, copies: int = 2) -> Task:
    """`copies` of each weight have to fit in memory: one that is read, or training's several."""

    def build_model(inputs: Schema, d_output: int) -> SequenceModel:
        backbone = build(config["model"], "model", length=inputs.length)
        encoder = build(config["encoder"], "encoder", schema=inputs, d_model=backbone.d_model)
        decoder = build(config["decoder"], "decoder", d_model=backbone.d_model, d_output=d_output)
        return SequenceModel(inputs, encoder, backbone, decoder)

    check_options(config["model"], "model")
    with blaming("model"), weights_within_memory(config["model"], copies):
        task: Task = build(config["task"], "task", schema=schema, build_model=build_model)
    return task


def check_options(section: Any, key: str) -> None:
    """Hold each option against its target's signature, so that an error can name the setting."""
    if not isinstance(section, Mapping) or "_target_" not in section:
        raise ConfigError(f"{key} must be a section with a _target_, not {section!r}")
    target = _locate(section["_target_"], key)
    parameters = _parameters(target)
    if key in _BUILT_BY_THEIR_OWNER and not section.get("_partial_"):
        wanted = [p for p in parameters.values() if p.default is p.empty and p.name not in section]
        if wanted and wanted[0].kind is wanted[0].POSITIONAL_OR_KEYWORD:
            raise ConfigError(f"{key} needs `_partial_: true`, so that it gets {wanted[0].name}")
    for name, value in section.items():
        if isinstance(value, Mapping) and "_target_" in value:
            check_options(value, f"{key}.{name}")
        if name in parameters:
            _check_type(value, str(parameters[name].annotation), f"{key}.{name}")
        elif not takes(section["_target_"], key, name):
            close = difflib.get_close_matches(name, parameters, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"It takes {', '.join(parameters)}."
            hint = _BELONGS_TO.get(f"{key}.{name}", hint)
            raise ConfigError(f"{key}.{name}: {target.__name__} has no such option. {hint}")


def takes(target: Any, key: str, option: str) -> bool:
    """Whether the section `key` may give this option to its `_target_`."""
    parameters = _parameters(_locate(target, key))
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return option in parameters or option.startswith("_") or takes_any


def _parameters(target: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(target, annotation_format=Format.STRING).parameters


def _locate(name: Any, key: str) -> Any:
    """A user's module may lie in the working directory, which an installed command does not search.

    It joins the path only then: a folder that came with a stranger's checkpoint could hold a file
    named after some library's optional import.
    """
    package, here = str(name).partition(".")[0], str(Path.cwd())
    if package.isidentifier() and package not in sys.modules and not find_spec(package):
        if not PathFinder.find_spec(package, [here]):
            raise ConfigError(
                f"{key}._target_: cannot import {name}. Put {package}.py in the working directory "
                "or on PYTHONPATH, or install it."
            )
        sys.path.append(here)
    try:
        target = get_object(name)
    except (AttributeError, ImportError, ValueError) as error:
        cause = error.__cause__ or error
        raise ConfigError(f"{key}._target_: cannot import {name}: {cause}") from error
    if not callable(target):
        raise ConfigError(f"{key}._target_: {name} is not a class")
    return target


def _check_type(value: Any, annotation: str, key: str) -> None:
    """Only unions of scalars are judged: they are what a command line gets wrong."""
    named = re.findall(r"\w+", annotation.replace("Optional", "None"))
    words = [word for word in named if word not in ("Union", "Tensor")]
    if value == "auto" or not words or any(word not in _SCALARS for word in words):
        return
    if not isinstance(value, tuple(_SCALARS[word] for word in words)):
        raise ConfigError(f"{key} must be {' or '.join(words)}, not {value!r}")
