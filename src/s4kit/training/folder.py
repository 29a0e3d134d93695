"""A run's output folder, which no other run may overwrite."""

import filecmp
import json
import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from s4kit.credentials import redacted
from s4kit.training.building import Config
from s4kit.training.checkpoints import Checkpoint
from s4kit.training.files import copy, replacing, writing_to
from s4kit.training.logs import Row, read_log, write_log

log = logging.getLogger(__name__)

ADVICE = "Choose another hydra.run.dir"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def last(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @property
    def best(self) -> Path:
        return self.path / "checkpoints" / "best.ckpt"

    @property
    def csv(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def json(self) -> Path:
        return self.path / "metrics.json"

    @property
    def curves(self) -> Path:
        return self.path / "curves.png"

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    def ends_with(self, source: Path | None) -> bool:
        """Whether `source` is this folder's last.ckpt, or a copy of it."""
        if source is None or not (source.is_file() and self.last.is_file()):
            return False
        return source.samefile(self.last) or filecmp.cmp(source, self.last, shallow=False)

    def was_written_here(self) -> bool:
        """Whether a run made this folder in this very place, as one from elsewhere did not."""
        return self.config.is_file() and os.fsencode(self.csv.resolve()) in self.config.read_bytes()

    @contextmanager
    def claim(self, config: Config, run_id: str, source: Path | None) -> Iterator[None]:
        """Hold the folder. What it contains must be this run's, and no later than `source`."""
        with writing_to(self.path):
            try:
                held = FileLock(self.path / ".lock").acquire(blocking=False)
            except Timeout:
                held = None
        if held is None:
            raise FileExistsError(f"{self.path} is in use by another run. {ADVICE}.")
        with held:
            if not self.ends_with(source):
                self._require_nothing_to_lose(config, run_id)
            yield

    def _require_nothing_to_lose(self, config: Config, run_id: str) -> None:
        saved = [path for path in (self.last, self.best) if path.exists()]
        is_ours = bool(saved) and Checkpoint.read(saved[0]).run_id == run_id
        if saved and (not is_ours or self.last.exists()):
            what = "another stage of this run" if is_ours else "another run"
            raise FileExistsError(
                f"{self.path} holds {what}. {ADVICE}, or resume with train.ckpt={saved[0]}"
            )
        # The same command may start again if it was killed before its first checkpoint.
        is_retry = self.config.is_file() and self.config.read_bytes() == _as_yaml(config)
        has_no_rows = self.csv.is_file() and self.csv.read_bytes().strip() == b"step"
        if not is_ours and (
            self.json.exists()
            or ((self.config.exists() or self.csv.exists()) and not (is_retry or has_no_rows))
        ):
            raise FileExistsError(f"{self.path} holds earlier results. {ADVICE}.")

    def start(self, config: Config, resumed: Checkpoint | None, source: Path | None) -> None:
        """Record the config, and begin the log: on resume, with the rows up to the checkpoint."""
        rows = []
        if resumed and source and source.parent.name == "checkpoints":
            rows = [
                r for r in read_log(RunFolder(source.parent.parent).csv) if _is_past(r, resumed)
            ]
        with replacing(self.config) as file:
            file.write(_as_yaml(config))
        write_log(self.csv, rows)

    def inherit_best(self, resumed: Checkpoint, source: Path) -> bool:
        """Bring over the best checkpoint that `resumed` remembers, if it is still to be found."""
        step = resumed.record.get("step")
        if step is None:
            return False
        path = source if step == resumed.global_step else source.with_name("best.ckpt")
        found = resumed if path == source else Checkpoint.read(path) if path.exists() else None
        if found and (found.run_id, found.global_step) == (resumed.run_id, step):
            copy(path, self.best)
            return True
        log.warning("The run's best.ckpt is not beside %s: the best is chosen anew.", source)
        return False

    def write_results(self, results: dict[str, Any]) -> None:
        """JSON has no NaN and no infinity, so those are null."""
        bad = {k: None for k, v in results.items() if isinstance(v, float) and not math.isfinite(v)}
        with replacing(self.json) as file:
            file.write(f"{json.dumps(results | bad, indent=2)}\n".encode())


def _as_yaml(config: Config) -> bytes:
    return OmegaConf.to_yaml(redacted(config)).encode()


def _is_past(row: Row, checkpoint: Checkpoint) -> bool:
    """Whether a run that resumes from the checkpoint will not write this row again."""
    if row["step"] == checkpoint.global_step and "val/loss" in row:
        return not checkpoint.validation_due
    return row["step"] <= checkpoint.global_step and "test/loss" not in row
