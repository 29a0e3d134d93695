"""Seeded runs follow the losses that were stored for them.

A change that is meant to move a curve replaces it with the one that the failure prints, and says
why in its commit.
"""

import json
from pathlib import Path

import pytest

CURVES = json.loads((Path(__file__).parents[1] / "golden/losses.json").read_text())
# With no experiment, which might be retuned.
RUN = (
    *("~experiment", "model.d_model=16", "model.n_layers=2", "model.layer.d_state=16"),
    *("loader.batch_size=32", "trainer.max_steps=30", "trainer.log_every_n_steps=1"),
    *("model.layer.dt_min=0.03", "model.layer.dt_max=1.0", "optimizer.lr=0.02"),
    *("trainer.gradient_clip_val=1.0", "train.test=false"),
)


@pytest.mark.parametrize("backend", ["cpu", "slow"])
@pytest.mark.parametrize("overrides", CURVES)
def test_a_seeded_run_replays_its_curve(train, overrides, backend):
    run = train(f"backend={backend}", *overrides.split(), size=RUN)
    losses = [round(loss, 5) for _, loss in run.logged("train/loss")]
    assert losses == pytest.approx(CURVES[overrides], abs=2e-4), losses
