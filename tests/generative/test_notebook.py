"""The example notebook runs, after a far shorter training."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from s4kit import set_backend

from .test_commands import train

NOTEBOOK = Path(__file__).parents[2] / "examples/digits.ipynb"
SHORT = (
    *("model.d_model=8", "trainer.max_steps=2", "callbacks.samples=null"),
    *("trainer.val_check_interval=2", "trainer.check_val_every_n_epoch=null"),
)


def test_the_notebook_runs_and_finds_the_runs_own_score(tmp_path, monkeypatch):
    def shell(arguments):
        *overrides, folder = arguments.split()
        runs.append(train(Path(folder.removeprefix("hydra.run.dir=")), *overrides, *SHORT))

    monkeypatch.chdir(tmp_path)
    runs, names = [], {"shell": shell}
    try:
        for cell in json.loads(NOTEBOOK.read_bytes())["cells"]:
            if cell["cell_type"] == "code":
                exec(re.sub(r"!s4kit train (.*)", r"shell('\1')", "".join(cell["source"])), names)
    finally:
        set_backend("auto")
        plt.close("all")
    assert names["bits"].mean().item() == pytest.approx(runs[0].metrics["test/bpd"], rel=1e-5)
    assert names["same"].sum() >= 28
