"""What each way in loads. The order of the layers is import-linter's to check."""

import subprocess
import sys
from pathlib import Path

CHECKPOINT = Path(__file__).parent / "golden/format-1.ckpt"
STAGES = f"""
import sys

def loaded(*names):
    print(*(name for name in names if name in sys.modules))

import s4kit
loaded("torch", "hydra", "pytorch_lightning")
import torch
s4kit.S4Block(4)(torch.ones(1, 8, 4)).sum().backward()
loaded("torch", "hydra", "pytorch_lightning", "matplotlib", "pandas", "scipy", "wandb")
s4kit.load({str(CHECKPOINT)!r})
loaded("hydra", "pytorch_lightning", "matplotlib", "pandas", "scipy", "wandb", "torch._dynamo")
"""


def test_the_layer_needs_only_torch_and_a_checkpoint_only_hydra():
    lines = subprocess.check_output([sys.executable, "-c", STAGES], text=True).splitlines()
    assert lines == ["", "torch", "hydra"]
