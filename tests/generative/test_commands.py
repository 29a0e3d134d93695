"""Training, generating and exporting through the command line."""

import json
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close
from training.conftest import HERE, Run

import s4kit
from s4kit.cli import main
from s4kit.ops.backends import set_backend

from .miniatures import VERSE, write_all

SHRUNK = (
    "model.d_model=4",
    "model.n_layers=1",
    "model.layer.d_state=4",
    "loader.batch_size=2",
    "trainer.precision=32-true",
    "trainer.max_epochs=1",
    "trainer.check_val_every_n_epoch=1",
    "trainer.val_check_interval=null",
    "trainer.limit_train_batches=2",
    "trainer.limit_val_batches=1",
    "trainer.limit_test_batches=1",
    "callbacks.samples.l_sample=8",
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_all(root := tmp_path_factory.mktemp("data"))
    return root


def train(folder, *overrides):
    try:
        main(["train", *HERE, f"hydra.run.dir={folder}", *overrides])
    finally:
        set_backend("auto")
    return Run(folder)


@pytest.fixture(scope="module")
def poet(tmp_path_factory):
    """It has learnt two lines by heart, from a file that is gone."""
    folder = tmp_path_factory.mktemp("poet")
    (folder / "verse.txt").write_text(VERSE * 40)
    run = train(
        folder / "run",
        "experiment=text-gen",
        f"dataset.path={folder / 'verse.txt'}",
        *("dataset.length=32", "model.d_model=24", "model.n_layers=1", "model.dropout=0"),
        *("optimizer.lr=0.03", "scheduler.num_warmup_steps=5"),
        *("trainer.max_steps=100", "trainer.val_check_interval=100", "task.tie_embeddings=true"),
    )
    (folder / "verse.txt").unlink()
    return run


@pytest.mark.parametrize(
    ("experiment", "overrides", "suffix"),
    [
        ("digits-gen", [], "png"),
        ("mnist-gen", ["dataset.val_split=0.5"], "png"),
        ("cifar-gen", ["dataset.val_split=0.2"], "png"),
        ("fsdd-gen", ["dataset.length=32"], "wav"),
        (
            "audio-gen",
            ["dataset.length=32", "dataset.path={}/fsdd", "dataset.carry_state=true"],
            "wav",
        ),
        ("audio/sashimi-sc09", ["dataset.length=32"], "wav"),
        ("audio/sashimi-youtubemix", ["dataset.length=32"], "wav"),
        ("audio/sashimi-beethoven", ["dataset.length=32"], "wav"),
        ("text-gen", ["dataset.length=16", "dataset.path={}/tinyshakespeare/input.txt"], "txt"),
        ("shakespeare", [], "txt"),
        ("shakespeare-small", [], "txt"),
        ("lm/s4-wt2", ["dataset.length=16", "task.cutoffs=[3,6]"], "txt"),
        ("lm/s4-wt103", ["dataset.length=16", "model.n_layers=2"], "txt"),
    ],
)
def test_every_recipe_trains_and_saves_samples(experiment, overrides, suffix, data, tmp_path):
    overrides = [override.format(data) for override in overrides]
    run = train(tmp_path, f"experiment={experiment}", f"data_dir={data}", *SHRUNK, *overrides)
    assert run.metrics["val/bpd"] == pytest.approx(run.metrics["val/loss"] / 0.693147, rel=1e-5)
    assert any(tmp_path.glob(f"samples/step-*/*.{suffix}"))


def test_text_is_continued_from_the_checkpoint_alone(poet, tmp_path, capsys):
    (tmp_path / "prompt.txt").write_text("on the mat\n")
    prompts = "prompt=and the dog s", r"prompt='the mat\nand'", f"prompt_file={tmp_path}/prompt.txt"
    main(["generate", f"ckpt={poet.best}", *prompts, "temp=0", "l_sample=60", f"out={tmp_path}"])
    rows = json.loads((tmp_path / "samples.json").read_text())
    assert [row["l_prefix"] for row in rows] == [13, 11, 11]
    for row in rows:
        text = (tmp_path / row["file"]).read_text()
        assert len(text) == 60
        assert text in VERSE * 3
    assert f"{rows[0]['log_likelihood']:.3f}" in capsys.readouterr().out
    assert poet.metrics["val/ppl"] == pytest.approx(torch.e ** poet.metrics["val/loss"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["n_sample=2"], "Did you mean 'n_samples'"),
        (["l_sample=many"], "l_sample must be a whole number"),
        (["progress=maybe"], "true, false"),
        (["8"], "KEY=VALUE"),
        (["prompt=Z"], "lacks 'Z'"),
        ([f"prompt={__file__}"], "use prompt_file="),
        ([f"out={__file__}"], "is a file"),
        (["label=3"], "task.conditional=true"),
        (["backend=fast"], "unknown backend"),
        (["ckpt="], "add ckpt=FILE"),
    ],
)
def test_a_wrong_request_leaves_nothing_behind(poet, tmp_path, capsys, arguments, cause):
    with pytest.raises(SystemExit, match="1"):
        main(["generate", f"ckpt={poet.best}", f"out={tmp_path / 'out/a'}", *arguments])
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_vae_is_sampled_from_its_prior(tmp_path):
    run = train(tmp_path / "run", "experiment=digits-vae", *SHRUNK, "train.test=false")
    main(["generate", f"ckpt={run.best}", "n_samples=3", "n_batch=2", "seed=1", f"out={tmp_path}"])
    model = s4kit.load(run.best)
    samples = s4kit.generate(model, 3, n_batch=2, seed=1)
    assert json.loads((tmp_path / "samples.json").read_text()) == samples.report()
    assert (tmp_path / "samples.png").is_file()
    torch.manual_seed(1)
    first = model.sample(2)
    assert torch.equal(samples.values[:2], first[..., 0])
    assert_close(samples.log_likelihood[:2], model.log_likelihood(first).double())
    with pytest.raises(ValueError, match="takes no prompt"):
        s4kit.generate(model, temperature=0.5)


@pytest.mark.slow
def test_samples_reach_wandb(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb-home"))
    train(tmp_path, "experiment=digits-gen", *SHRUNK, "wandb.mode=offline")
    assert any(tmp_path.glob("wandb/offline-run-*/files/media/images/samples*.png"))


WITHOUT_S4KIT = """
import json, sys
sys.modules["s4kit"] = None
import torch
files = {"schema.json": ""}
program = torch.export.load(sys.argv[1], extra_files=files)
vocabulary, step = json.loads(files["schema.json"])["vocabulary"], program.module()
state = [part[:1] for part in program.example_inputs[0][1]]
for letter in "the dog":
    logits, state = step(torch.tensor([vocabulary.index(letter)]), state)
print(json.dumps(logits[0].tolist()))
"""


@pytest.mark.slow
def test_the_exported_step_runs_without_s4kit(poet, tmp_path):
    main(["export", f"ckpt={poet.best}", f"out={tmp_path / 'step.pt2'}"])
    command = [sys.executable, "-c", WITHOUT_S4KIT, tmp_path / "step.pt2"]
    logits = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    model = s4kit.load(poet.best)
    x = torch.tensor([[model.schema.vocabulary.index(letter) for letter in "the dog"]])
    assert_close(torch.tensor(logits), model(x)[0, -1], rtol=0, atol=1e-4)


STREAMING = (
    *("experiment=shakespeare", *SHRUNK, "dataset.length=8", "dataset.carry_state=true"),
    *("trainer.limit_train_batches=4", "trainer.max_epochs=2", "task.tie_embeddings=true"),
    *(
        "scheduler=constant",
        "scheduler.num_warmup_steps=0",
        "train.ema=0.2",
        "callbacks.samples=null",
    ),
)


def test_the_average_and_the_carried_state_survive_a_resume(data, tmp_path):
    whole = train(tmp_path / "whole", *STREAMING, f"data_dir={data}").saved
    begun = train(tmp_path / "begun", *STREAMING, f"data_dir={data}", "trainer.max_steps=7")
    resumed = train(tmp_path / "resumed", f"train.ckpt={begun.last}", "trainer.max_steps=-1").saved
    for part in "state_dict", "unaveraged":
        assert_close(resumed[part], whole[part], rtol=0, atol=0)

    before = begun.saved["state_dict"]
    for name, trained in whole["unaveraged"].items():
        assert_close(whole["state_dict"][name], 0.2 * before[name] + 0.8 * trained)


def test_averaging_changes_what_is_scored_and_not_what_is_learnt(data, tmp_path):
    plain = train(tmp_path / "plain", *STREAMING, f"data_dir={data}", "train.ema=0")
    averaged = train(tmp_path / "averaged", *STREAMING, f"data_dir={data}")
    for name, trained in averaged.saved["unaveraged"].items():
        assert torch.equal(trained, plain.saved["state_dict"][name])
    assert averaged.metrics["val/loss"] != plain.metrics["val/loss"]
    again = train(tmp_path / "again", f"train.ckpt={averaged.best}", "mode=eval")
    assert again.metrics["val/loss"] == averaged.metrics["val/loss"]
