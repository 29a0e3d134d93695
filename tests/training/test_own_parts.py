"""A user's own modules and config files, beside which the command runs."""

import sys
from pathlib import Path

import pytest

import s4kit

MODULE = """
import numpy as np
import torch
from s4kit.data import InMemory, Splits
from s4kit.nn import Schema

class Scale(torch.nn.Linear):
    def __init__(self, d_model, dt_min=None, fails=False):
        super().__init__(d_model, d_model)
        self.dt_min, self.fails = dt_min, fails

    def forward(self, x, mask, rate):
        if self.fails:
            raise KeyError("gain")
        return super().forward(x)

class Noise:
    def __init__(self, mistake=None):
        self.mistake = mistake

    def load(self, store):
        mean = np.float32(0) if self.mistake == "numpy" else 0.0
        kind = torch.utils.data.TensorDataset if self.mistake == "split" else InMemory
        split = kind(torch.randn(64, 5, 1), torch.arange(64) % 2)
        parts = Schema(channels=1, classes=("a", "b"), mean=(mean,)), split, split, split
        return parts if self.mistake == "tuple" else Splits(*parts)
"""
LAYER = "# @package model.layer\n_target_: own_parts.Scale\n_partial_: true\n"
OWN = "layer=scale", "dataset=noise", "--config-dir", "conf"
SMALL = "model.d_model=4", "model.n_layers=1", "trainer.max_epochs=1"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [place for place in sys.path if place not in ("", ".")])
    for name, content in {
        "own_parts.py": MODULE,
        "conf/layer/scale.yaml": LAYER,
        "conf/dataset/noise.yaml": "_target_: own_parts.Noise\nmistake: null\n",
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    yield
    sys.modules.pop("own_parts", None)


def test_an_own_layer_gets_only_those_of_the_experiments_options_that_it_takes(train):
    run = train(*OWN, size=SMALL)
    layer = {"_target_": "own_parts.Scale", "_partial_": True, "dt_min": 0.01}
    assert run.saved["config"]["model"]["layer"] == layer
    assert s4kit.load(run.best, trust=True).backbone.blocks[0].layer.dt_min == 0.01


def test_a_shipped_part_replaces_an_experiments_too(train):
    run = train(
        "experiment=digits", "task=regression", "head=normal", "dataset=synthetic", size=SMALL
    )
    assert "label_smoothing" not in run.saved["config"]["task"]


@pytest.mark.parametrize(
    ("file", "content", "override", "cause"),
    [
        ("conf/layer/scale.yaml", LAYER.partition("\n")[2], "", "`# @package model.layer`"),
        ("conf/layer/scale.yaml", LAYER.replace("true", "false"), "", "needs `_partial_: true`"),
        ("conf/layer/scale.yaml", f"{LAYER}d_state: 3", "", "Scale has no such option"),
        ("conf/layer/scale.yaml", LAYER.replace("own_", "my_"), "", "Put my_parts.py in the"),
        ("own_parts.py", "import numpi", "", "No module named 'numpi'"),
        ("own_parts.py", MODULE, "model.layer.d_state=3", "Scale has no such option"),
        ("own_parts.py", MODULE, "+model.layer.fails=true", "own_parts.py:14, in forward"),
        ("own_parts.py", MODULE, "dataset.mistake=split", "must give a s4kit.data.Batch"),
        ("own_parts.py", MODULE, "dataset.mistake=tuple", "must give a s4kit.data.Splits"),
        ("own_parts.py", MODULE, "dataset.mistake=numpy", "Python's plain values"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_mistake_in_them_is_named(train, capsys, file, content, override, cause):
    Path(file).write_text(content)
    with pytest.raises(SystemExit, match="1"):
        train(*override.split(), *OWN, size=SMALL)
    printed = capsys.readouterr()
    assert cause in printed.err
    assert "val/loss" not in printed.out


def test_the_working_directory_is_searched_only_for_what_the_user_names(train, trained, tmp_path):
    train(f"train.ckpt={trained.best}", command="eval")
    assert str(tmp_path) not in sys.path
