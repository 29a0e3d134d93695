"""`s4kit train` and `s4kit eval`: from a command line to a run."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue
from yaml import YAMLError  # type: ignore[import-untyped]
lazy from pytorch_lightning.utilities import rank_zero_only

from s4kit.cli.errors import quieten_lightning, short_errors
from s4kit.cli.groups import GROUPS, drop_leftovers, require_packages
from s4kit.cli.overrides import as_override, explain, hide_secret, parse, translate
from s4kit.cli.startup import preload
lazy from s4kit.cli.resume import adopt_pretrained_model, register, resume_command
lazy from s4kit.training.folder import RunFolder
lazy from s4kit.training.run import run
lazy from s4kit.training.signals import Interrupted

_PACKAGE = Path(__file__).parents[1]
# A wheel has the configs inside the package; a checkout has them at its root.
CONFIGS = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"
)


def train(arguments: Sequence[str]) -> None:
    try:
        _launch([hide_secret(translate(argument)) for argument in arguments])
    except CompactHydraException as error:
        raise ValueError(explain(error)) from error
    except YAMLError as error:
        raise ValueError(f"a config file is not valid YAML: {error}") from error


def _launch(typed: list[str]) -> None:
    given, arguments = parse(typed), typed
    config_name, choices = "config", {}
    if (checkpoint := given.get("train.ckpt")) is not None:
        if not isinstance(checkpoint, str | int | float):
            raise ValueError("train.ckpt must be one file, as it decides the rest of the config")
        preload("s4kit.training.run")
        config_name, choices = "checkpoint", register(Path(str(checkpoint)).expanduser(), given)
        # Typed again, a group would lose the values that the experiment gave it.
        repeated = {f"{group}={option}" for group, option in choices.items()}
        arguments = [a for a in typed if a not in repeated and not a.startswith("experiment=")]

    full_errors = os.environ.get("HYDRA_FULL_ERROR", "0")

    def job(config: DictConfig) -> Any:
        # Hydra heads an error with all of the job's overrides, which only helps in a sweep.
        errors = nullcontext() if _in_sweep() else short_errors()
        with _invoked_as(sys.argv, full_errors), errors:
            return _run_job(config, choices, typed)

    # Hydra reads only sys.argv. With full errors it raises them, instead of printing its own.
    with _invoked_as([sys.argv[0], *arguments], full_errors="1"):
        hydra.main(str(CONFIGS), config_name, version_base="1.3")(job)()


def _in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


@contextmanager
def _invoked_as(argv: list[str], full_errors: str) -> Iterator[None]:
    before = sys.argv, os.environ.get("HYDRA_FULL_ERROR", "0")
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = argv, full_errors
    try:
        yield
    finally:
        sys.argv, os.environ["HYDRA_FULL_ERROR"] = before


def _run_job(composed: DictConfig, choices: dict[str, str], typed: list[str]) -> Any:
    """Returns the monitored metric, for sweepers that search."""
    launch = HydraConfig.get()
    output = Path(launch.runtime.output_dir)
    if "hydra.run.dir" not in parse(typed):  # under a launcher, each process has made its own
        _remove_if_empty(output)
    try:
        require_packages(composed, launch.runtime.choices)
        preload("s4kit.training.run")
        given = parse(launch.overrides.task)
        if OmegaConf.select(composed, "train.pretrained_model_path") is not None:
            adopt_pretrained_model(composed, given)
        drop_leftovers(composed, given)
        config = _resolved(composed)
        chosen = {k: v for k, v in launch.runtime.choices.items() if k in GROUPS and v}
        quieten_lightning()
        results = run(config | {"choices": choices | chosen}, output)
        return results.get(config["train"].get("monitor"))
    except Interrupted as stop:
        advice = _how_to_go_on(composed, output, typed)
        rank_zero_only(print)(f"{stop} {advice}", file=sys.stderr)
        raise SystemExit(stop.exit_status) from None
    finally:
        _remove_if_empty(output)  # as it is if the run never started


def _resolved(composed: DictConfig) -> dict[str, Any]:
    try:
        config = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise ValueError(f"{error.full_key} needs a value: add {error.full_key}=...") from error
    return cast(dict[str, Any], config)


def _how_to_go_on(composed: DictConfig, output: Path, typed: list[str]) -> str:
    last = RunFolder(output).last
    if _in_sweep():
        folder = Path(HydraConfig.get().sweep.dir).absolute()
        kept = [a for a in typed if not a.startswith(("hydra.sweep.dir=", "train.resume="))]
        again = ["train.resume=true", as_override("hydra.sweep.dir", str(folder)), *kept]
        return f"To resume the sweep:\n  {shlex.join(['s4kit', 'train', *again])}"
    if composed.mode != "train" or not last.exists():
        return "There are no results, and no new checkpoint."
    return f"To resume:\n  {resume_command(last, output, composed, CONFIGS / 'base.yaml')}"


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
