"""A checkpoint goes on only with the files that it was trained on, unless the user says so."""

import shutil

import numpy as np
import pytest
import torch

from .conftest import TINY


def write_series(path, seed):
    x = np.random.default_rng(seed).normal(size=(80, 20))
    np.savez(path, x=x, y=np.arange(80) % 2)
    return path


@pytest.fixture
def run(train, tmp_path):
    data = "dataset=labelled", f"dataset.path={write_series(tmp_path / 'series.npz', 0)}"
    return train(*data, "dataset.val_split=0.2", size=TINY)


def test_edited_files_are_refused_until_the_user_accepts_them(train, refusal, run, tmp_path):
    moved = shutil.copy(tmp_path / "series.npz", tmp_path / "moved.npz")
    write_series(tmp_path / "series.npz", 1)
    assert "is not what" in refusal(f"train.ckpt={run.best}", command="eval")
    same = train(f"train.ckpt={run.last}", f"dataset.path={moved}")
    assert same.saved["record"] == run.saved["record"]

    frozen = "optimizer.lr=0", "model.layer.lr=0", "trainer.max_epochs=3"
    accepted = train(f"train.ckpt={run.last}", "train.new_data=true", *frozen)
    assert accepted.saved["record"]["step"] == accepted.saved["global_step"]
    assert train(f"train.ckpt={accepted.best}", command="eval").metrics["test/loss"] > 0


@pytest.mark.parametrize("fingerprint", ["", "a guess"])
def test_a_strangers_checkpoint_cannot_choose_a_file_to_read(refusal, run, tmp_path, fingerprint):
    content = run.saved
    content["config"]["dataset"]["path"] = str(write_series(tmp_path / "private.npz", 2))
    content["schema"]["fingerprint"] = fingerprint
    theirs = run.folder.rename(tmp_path / "downloaded") / "checkpoints/last.ckpt"
    torch.save(content, theirs)
    message = refusal(f"train.ckpt={theirs}", "trainer.max_epochs=3")
    assert "private.npz" in message
    assert "train.new_data=true" in message


def test_a_checkpoint_without_a_fingerprint_resumes_from_its_own_folder(train, run):
    content = run.saved
    del content["schema"]["fingerprint"]
    torch.save(content, run.last)
    assert train(f"train.ckpt={run.last}", "trainer.max_epochs=3").metrics["epoch"] == 3
