import subprocess
import sys

import pytest
import torch
from filelock import FileLock

from s4kit import limits
from s4kit.cli import main


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("model.d_modle=8", "Did you mean model.d_model?"),
        ("modle.d_model=8", "Did you mean model.d_model?"),
        ("experimnet=mnist", "Did you mean experiment?"),
        ("max_epochs=1", "Did you mean trainer.max_epochs?"),
        ("last.ckpt", "train.ckpt=FILE"),
        ("+model.layer.d_stat=8", "Did you mean d_state?"),
        ("+trainer.max_epoch=1", "Did you mean max_epochs?"),
        ("experiment=nmist", "mnist"),
        ("pipeline=mnist", "experiment"),
        ("backend=fast", "slow"),
        ("mode=test", "train, eval"),
        ("mode=eval", "train.ckpt=FILE"),
        ("train.ckpt=nowhere.ckpt", "no checkpoint file at nowhere.ckpt"),
        ("model.n_layers=two", "model.n_layers must be int"),
        ("model.n_layers=0", "n_layers must be"),
        ("model.layer.mode=dense", "dense"),
        ("loader.batch_size=0", "loader: batch_size"),
        ("optimizer.lr=-1", "-1"),
        ("trainer.gradient_clip_val=-1", "at least 0"),
        ("trainer.accumulate_grad_batches=0", "at least 1"),
        ("trainer.max_time=5", "DD:HH:MM:SS"),
        ("+trainer.overfit_batches=2", "limit_train_batches"),
        ("~scheduler", "scheduler must be a section"),
        ("data_dir=null", "data_dir must be a folder"),
        ("decoder.mode=sum", "mean"),
        ("decoder.mode=step model.n_layers=2 model.pool_stride=2", "pool_stride=1"),
        ("train.monitor=val/acuracy", "val/accuracy"),
        ("task._target_=no.such.Task", "cannot import no.such.Task"),
        ("data_dir=a(b", "quotes"),
        ("data_dir=${nothing}", "nothing"),
        ("wandb.mode=ofline", "offline"),
        ("wandb=offline", "set wandb.mode"),
        ("dataset.seed=???", "dataset.seed needs a value"),
        ("train.ckpt=a,b -m", "must be one file"),
        ("train.seed=-1", "seed must be from 0"),
        ("loader.num_workers=100000", "past s4kit's limit"),
        ("train.ema=1", "ema must be"),
        ("train.patience=0", "patience must be at least 1"),
        ("train.pretrained_model_path=nowhere.ckpt", "no checkpoint file at nowhere.ckpt"),
        ("tolerance.id=1", "train.resume=true"),
        ("task._target_=math.pi", "is not a class"),
        ("callbacks=3", "callbacks must be a section"),
        ("callbacks.report._target_=s4kit.data.Digits", "must be a Lightning Callback"),
        ("callbacks.checkpoints.every_seconds=-1", "every_seconds must be"),
        ("trainer.devices=0", "devices"),
        ("trainer.num_nodes=0", "num_nodes"),
        ("trainer.accelerator=abacus", "abacus"),
        ("trainer.precision=8", "Precision 8 is invalid"),
        ("trainer.strategy=ddp_spawn", "auto, ddp"),
        ("trainer.use_distributed_sampler=true", "must be false"),
        ("trainer.max_epochs=-2", "max_epochs"),
        ("trainer.val_check_interval=99", "val_check_interval"),
        ("trainer.val_check_interval='00:00:10:00'", "number of batches"),
        ("trainer.check_val_every_n_epoch=0", "at least 1"),
        ("trainer.limit_val_batches=0.001", "limit_val_batches"),
        ("model.d_model=1000000", "past s4kit's limit"),
        ("model.n_layers=1000000", "past s4kit's limit"),
        ("model.d_model=30000 model.n_layers=1000", "the model would take"),
        ("model.ff=10000000000000", "memory"),
        ("model.layer.d_state=1000000", "past s4kit's limit"),
        ("model.layer.l_max=1000000000", "past s4kit's limit"),
        ("dataset=text dataset.path=nowhere.txt", "nowhere.txt"),
        ("dataset=mnist dataset.path=nowhere", "download=true"),
        ("optimizer.lr=1e30", "not finite at step"),
    ],
)
def test_a_mistake_gets_a_short_message(refusal, overrides, cause):
    assert cause in refusal(*overrides.split())


def test_a_broken_config_file_is_named(refusal, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("model: [1,\n")
    assert "mine.yaml" in refusal("experiment=mine", "--config-dir", str(tmp_path))


def test_an_output_folder_that_is_a_file_is_named(refusal, tmp_path):
    (tmp_path / "file").touch()
    assert f"{tmp_path}/file" in refusal(folder=tmp_path / "file")


@pytest.mark.parametrize(
    ("override", "cause"),
    [("model.ff=10000", "the model"), ("loader.batch_size=999", "batch_size")],
)
def test_what_would_not_fit_in_memory_is_refused(refusal, monkeypatch, override, cause):
    monkeypatch.setattr(limits, "MEMORY", 2**19)
    message = refusal(override)
    assert "would take" in message
    assert cause in message


def test_cuda_without_a_gpu_fails_before_anything_is_written(refusal, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "needs an NVIDIA GPU" in refusal("backend=cuda", folder=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_in_use_is_refused(refusal, tmp_path):
    with FileLock(tmp_path / ".lock"):
        assert "in use by another run" in refusal(folder=tmp_path)


def test_an_unknown_command_shows_the_usage(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["trian"])
    assert "usage: s4kit" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_does_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "s4kit", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage: s4kit" in done.stdout
    assert "torch" not in done.stderr


@pytest.mark.slow
def test_doctor_reports_each_backend(capsys):
    main(["doctor"])
    lines = capsys.readouterr().out.splitlines()
    assert {"cpu", "cuda", "keops", "slow"} <= {line.partition(" ")[0] for line in lines}
    assert any(line.startswith("backend=auto on cpu uses") for line in lines)
