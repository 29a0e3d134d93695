"""Folders of audio, UCR files and arrays: reading them, learning from them and predicting."""

import pickle

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix
from torch.testing import assert_close

import s4kit
from s4kit.data import Labelled, Loader, Store, describing
from s4kit.data.audio import Sounds, read_audio
from s4kit.data.examples import Ragged
from s4kit.tasks.augmentation import Augmentation
from s4kit.tasks.sheets import as_csv

from .conftest import read_rows, train
from .recipes import build

SMALL = "model.d_model=8", "model.n_layers=1", "model.layer.d_state=4", "trainer.max_epochs=1"
HEADER = "# by hand\n@problemName T\n@classLabel true b a\n@data\n"


def load(path, **options):
    return Labelled(path=str(path), **{"test_split": 0} | options).load(Store(path))


def rows_of(part):
    return [part.rows[index].tolist() for index in range(len(part))]


def tone(path, pitch, rate=8000, seconds=0.1, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    wave = 0.5 * np.sin(2 * np.pi * pitch * np.arange(round(seconds * rate)) / rate)
    soundfile.write(path, np.tile(wave[:, None], channels), rate)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.ts", HEADER + "1,?,3:b\n4,5:a\n"),
        (
            "t.ts",
            "\ufeff"
            + (HEADER + "(0,1),(1,2),(2,3):b\n\n(10:00,4),(10:01,5):a").replace("\n", "\r\n"),
        ),
        ("t.tsv", "b\t1\tNaN\t3\na\t4\t5\tNaN\n"),
        ("t.tsv", "label\t0\t1\t2\r\nb\t1\t\t3\r\n\t\t\t\r\na\t4\t5\r\n"),
    ],
)
def test_text_files_give_their_series_with_gaps_filled_and_padding_cut(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    splits = load(tmp_path / name)
    assert rows_of(splits.train) == [[[1], [2], [3]], [[4], [5]]]
    assert (splits.schema.classes, splits.train.targets.tolist()) == (("a", "b"), [1, 0])
    assert (splits.schema.mean, splits.schema.std) == ((3,), (pytest.approx(2**0.5),))


def test_a_pair_of_files_sets_the_split_and_only_training_sets_the_scale(tmp_path):
    (tmp_path / "T_TRAIN.ts").write_text(HEADER + "1,3:0,0:a\n1,3:4,4:b\n")
    (tmp_path / "T_TEST.ts").write_text(HEADER + "99,9:9,9:b\n")
    splits = load(tmp_path, test_split=0.5)
    assert (rows_of(splits.test), len(splits.val)) == ([[[99, 9], [9, 9]]], 0)
    assert (splits.schema.mean, splits.schema.std) == ((2, 2), (1, 2))


def test_arrays_may_be_split_padded_and_either_way_round(tmp_path):
    x, path = np.arange(24.0).reshape(2, 3, 4), tmp_path / "t.npz"
    np.savez(path, X_train=x, y_train=[10.0, 2.0], lengths_train=[4, 2], X_test=x, y_test=[2, 2])
    with pytest.raises(ValueError, match="channels_first"):
        load(path)
    splits = load(path, channels_first=True)
    assert rows_of(splits.train) == [x[0].T.tolist(), x[1].T[:2].tolist()]
    assert (splits.schema.classes, splits.test.targets.tolist()) == (("2", "10"), [0, 0])


@pytest.mark.parametrize(("count", "validated"), [(50, 0), (2000, 160)])
def test_splits_are_stratified_and_few_examples_are_not_validated(tmp_path, count, validated):
    np.savez(tmp_path / "t.npz", x=np.arange(count)[:, None], y=np.arange(count) % 5 == 0)
    splits = load(tmp_path / "t.npz", test_split=0.2)
    assert splits.test.targets.bincount().tolist() == [0.16 * count, 0.04 * count]
    assert len(splits.val) == validated
    seen = [row for part in (splits.train, splits.val, splits.test) for [[row]] in rows_of(part)]
    assert sorted(seen) == list(range(count))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.ts", "", "is empty"),
        ("t.ts", HEADER, "holds no series"),
        ("t.ts", HEADER + "1,2:a\n1,x:b", "line 6: 'x' is not a number"),
        ("t.ts", HEADER + "1,2:a\n1,2", "line 6 does not end with"),
        ("t.ts", HEADER + "1,2:a\n1:2:b", "series 2 has 2 channels"),
        ("t.ts", HEADER + "1,2:a\n?,?:b", "line 6 has no values"),
        ("t.ts", HEADER + "1,2:a\n1,2:a", "only the class 'a'"),
        ("t.tsv", "a\t1,5\t2\nb\t1\t2", "line 1: '1,5' is not a number with a decimal point"),
        ("t.tsv", "a\t1\t2\nb\t1\tinf", "line 2 holds infinity"),
        ("t.tsv", "".join(f"{n}.5\t1\t2\n" for n in range(20)), "use experiment=regress"),
        ("t.npz", "PK", "not a whole .npz"),
        ("t.npz", {"x": np.array([[1], None], object), "y": [0, 1]}, "holds Python objects"),
        ("t.npz", {"x": np.ones((3, 2)), "y": [0, 1]}, "for 3 series"),
        ("t.npz", {"x": np.ones((2, 2))}, "has no label"),
        ("t.csv", "a,b", "use experiment=forecast"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, cause):
    path = tmp_path / name
    np.savez(path, **content) if isinstance(content, dict) else path.write_text(content)
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        load(path)


def test_audio_is_resampled_and_mixed_down_whether_kept_or_read_lazily(tmp_path, monkeypatch):
    tone(tmp_path / "a/1.wav", 440)
    tone(tmp_path / "a/deep/2.FLAC", 440, 44100, channels=2)
    tone(tmp_path / "b/3.ogg", 440)
    tone(tmp_path / ".hidden/4.wav", 440)
    kept = load(tmp_path)
    monkeypatch.setattr(describing, "KEPT_AUDIO_BYTES", 0)
    lazy = pickle.loads(pickle.dumps(load(tmp_path)))
    assert isinstance(lazy.train.rows, Sounds)
    assert (kept.schema, rows_of(kept.train)) == (lazy.schema, rows_of(lazy.train))
    assert (kept.schema.classes, lazy.train.lengths.tolist()) == (("a", "b"), [800] * 3)
    for row in rows_of(kept.train):
        truth = 0.5 * np.sin(2 * np.pi * 440 * np.arange(800) / 8000)
        assert_allclose(np.ravel(row)[50:-50], truth[50:-50], atol=0.05)
    tone(tmp_path / "a/1.wav", 440, seconds=0.05)
    assert len(lazy.train.rows[0]) == 400  # nothing stale is served


def test_audio_may_be_split_by_folders_and_labelled_by_a_list(tmp_path):
    for name in "train/a/1.wav", "train/b/2.wav", "test/b/3.wav":
        tone(tmp_path / name, 440)
    splits = load(tmp_path)
    assert (splits.schema.classes, splits.test.targets.tolist()) == (("a", "b"), [1])
    listed = "file;age\ntest/b/3.wav;3\ntrain/a/1.wav;1,5\ntrain\\b\\2.wav;2\n"
    (tmp_path / "labels.csv").write_text(listed)
    splits = load(tmp_path, targets="numbers")
    assert (splits.schema.target_names, splits.train.targets.tolist()) == (("age",), [[1.5], [2]])


@pytest.mark.parametrize(
    "files", [("a/1.wav", "b/é.wav"), ("1.wav", "e\u0301.wav"), ("1", "./b/é")]
)
def test_a_list_may_name_its_files_briefly_and_in_any_column(tmp_path, files):
    for name in "a/1.wav", "b/é.wav":
        tone(tmp_path / name, 440)
    listed = ",who,file,kind\n0,x,{},wet\xa0dog\n1,y,{},cat\n".format(*files)
    (tmp_path / "labels.csv").write_text(listed)
    with pytest.raises(ValueError, match=r"2 labels, not one.*dataset\.target"):
        load(tmp_path)
    splits = load(tmp_path, target="kind")
    assert (splits.schema.classes, splits.train.targets.tolist()) == (("cat", "wet dog"), [1, 0])


@pytest.mark.parametrize(
    ("names", "listed", "cause"),
    [
        ("train/a/1 train/b/2 test/a/3 new/4", None, "new/4.wav is outside the folders"),
        ("all/a/1 all/b/2", None, "Did you mean dataset.path=.*all"),
        ("a/1 b/1", "file,kind\n1.wav,x\nb/1.wav,y", "line 2: '1.wav' .* does not name one"),
        ("a b", "a.wav,x\nb.wav,y", "needs a first row of column names"),
        (
            "a b c d e f g h i j",
            "file,kind\na,Dog\n" + "".join(f"{name},dog\n" for name in "bcdefghij"),
            "line 2: 'Dog' .* a little differently",
        ),
        ("a b c", "file,kind\na,dog\nb,dog.\nc,dog", "line 3: 'dog.' .* a little differently"),
    ],
)
def test_a_doubtful_folder_is_refused(tmp_path, names, listed, cause):
    for name in names.split():
        tone(tmp_path / f"{name}.wav", 440)
    if listed:
        (tmp_path / "labels.csv").write_text(listed)
    with pytest.raises(ValueError, match=cause):
        load(tmp_path)


def test_a_phones_recordings_are_not_passed_over_in_silence(tmp_path, caplog):
    (tmp_path / "memo.m4a").write_bytes(b"....ftypM4A ")
    with pytest.raises(ValueError, match=r"memo\.m4a .* ffmpeg"):
        load(tmp_path)
    for name in "a/1.wav", "b/2.wav":
        tone(tmp_path / name, 440)
    (tmp_path / "a/1.m4a").touch()  # the original of a file that was converted
    load(tmp_path)
    assert "memo.m4a (1 in all)" in caplog.text


def test_statistics_are_those_of_all_values_and_of_changes_within_each_series(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(describing, "CACHED_VALUES", 40)
    x = (1e4 + np.random.default_rng(0).normal(size=(11, 9, 2)).cumsum(0)).astype(np.float32)
    np.savez(tmp_path / "t.npz", x=x, y=np.arange(11) % 2)
    schema, x = load(tmp_path / "t.npz").schema, x.astype(float)
    truth = x.mean((0, 1)), x.std((0, 1)), np.diff(x, axis=1).std((0, 1))
    assert_allclose([schema.mean, schema.std, schema.change_std], truth, rtol=1e-10)


def test_a_fingerprint_follows_the_data_and_not_its_place(tmp_path):
    for name in "one/a/1.wav", "one/b/2.wav":
        tone(tmp_path / name, 440)
    (tmp_path / "one.tsv").write_text("a\t1\nb\t2\n")
    before = [load(tmp_path / f"one{suffix}").schema.fingerprint for suffix in ("", ".tsv")]
    moved = [
        (tmp_path / f"one{suffix}").rename(tmp_path / f"two{suffix}") for suffix in ("", ".tsv")
    ]
    assert [load(path).schema.fingerprint for path in moved] == before
    (tmp_path / "two/b").rename(tmp_path / "two/c")
    moved[1].write_text("a\t1\nb\t3\n")
    assert not {load(path).schema.fingerprint for path in moved} & set(before)


@pytest.mark.parametrize(
    ("keep", "cause"), [(0, "it is empty"), (20, "as audio"), (44, "cut short"), (900, "cut short")]
)
def test_damaged_audio_is_named(tmp_path, keep, cause):
    tone(path := tmp_path / "a/1.wav", 440)
    path.write_bytes(path.read_bytes()[:keep])
    for read in lambda: load(tmp_path), lambda: read_audio(path, None):
        with pytest.raises(ValueError, match=f"1.wav.*{cause}"):
            read()


@given(
    lengths=st.lists(st.integers(1, 999), min_size=1, max_size=60),
    size=st.integers(1, 8),
    least=st.integers(1, 30),
    skipped=st.integers(0, 9),
)
def test_batches_by_length_cover_each_pass_and_can_be_shared_and_resumed(
    lengths, size, least, skipped
):
    examples = Ragged.of([torch.zeros(n, 1) for n in lengths], torch.zeros(len(lengths)))

    def batches(size, rank, processes, drop_last):
        loader = Loader(size, drop_last, by_length=True, min_batches=least)
        return loader.shuffled(examples, 0, rank, processes)

    plan = batches(size, 0, 1, False)
    whole = [batch.tolist() for batch in plan]
    assert len(whole) == len(plan) >= least
    assert len(set(np.bincount(np.concatenate(whole), minlength=len(lengths)))) == 1
    plan.skipped = skipped
    assert [batch.tolist() for batch in plan] == whole[skipped:]
    if len(lengths) > 1:
        pairs = zip(batches(size, 0, 2, True), batches(size, 1, 2, True), strict=True)
        alone = [sorted(batch.tolist()) for batch in batches(2 * size, 0, 1, True)]
        assert [sorted(torch.cat(pair).tolist()) for pair in pairs] == alone


def test_batches_by_length_waste_little_on_padding():
    lengths = torch.randint(10, 1000, (800,))
    examples = Ragged(None, lengths, lengths)
    plan = Loader(16, by_length=True).shuffled(examples, 0, 0, 1)
    assert sum(16 * lengths[batch].max() for batch in plan) < 1.3 * lengths.sum()  # 1.9 at random


@given(lengths=st.lists(st.integers(1, 50), min_size=1, max_size=4))
def test_augmentation_resamples_within_each_row(lengths):
    ramps = Ragged.of([torch.arange(n)[:, None] + 1.0 for n in lengths], torch.zeros(len(lengths)))
    x, _, mask, *_ = ramps[torch.arange(len(lengths))]
    y, real = Augmentation(crop=0.3, stretch=0.2)(x, mask)
    for index, length in enumerate(lengths):
        row = y[index, :, 0] if real is None else y[index, real[index], 0]
        assert 1 <= row[0] <= 1 + 0.15 * length
        assert 0.85 * length - 1.2 <= row[-1] <= length
        assert_close(row.diff(n=2), torch.zeros_like(row[2:]), atol=1e-4, rtol=0)


def test_text_that_would_be_a_formula_stays_text():
    cells = ["=1+1", "+A1", "-x", "@a", " =1", "a;=1", "-1", "a=b", -2.5]
    assert as_csv([cells]) == b"'=1+1,'+A1,'-x,'@a,' =1,a;'=1,-1,a=b,-2.5\r\n"


@pytest.fixture(scope="module")
def pitches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pitches")
    for name, pitch in {"=high$_$": 1500, "low": 300}.items():
        for take in range(10):
            tone(folder / f"clips/{name}/{take}.wav", pitch + 9 * take, seconds=0.1 + take / 100)
    return train(folder / "run", "experiment=classify", f"dataset.path={folder}/clips", *SMALL)


def test_two_commands_label_audio_with_the_users_own_names(pitches, predict, tmp_path):
    tone(tmp_path / "new/1.flac", 1550, 22050, channels=2)
    tone(tmp_path / "new/2.ogg", 330, 16000, seconds=0.5)
    rows = predict(pitches, tmp_path / "new")
    assert list(rows[0]) == ["input", "label", "probability", "p_=high$_$", "p_low"]
    assert [(row["input"], row["label"]) for row in rows] == [
        ("1.flac", "'=high$_$"),
        ("2.ogg", "low"),
    ]
    alone = s4kit.load(pitches.best)(read_audio(tmp_path / "new/1.flac", 8000)[0][None, :, None])
    assert float(rows[0]["p_low"]) == pytest.approx(alone.softmax(1)[0, 1].item(), abs=1e-5)
    assert (pitches.folder / "confusion.png").is_file()


def test_the_confusion_matrix_counts_the_predictions(predict, refused, pitches, tmp_path):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(70, 12)), random.choice(["a", "b", "c"], 70)
    np.savez(
        path := tmp_path / "t.npz", x_train=x[:30], y_train=y[:30], x_test=x[30:], y_test=y[30:]
    )
    run = train(
        tmp_path / "run",
        "experiment=classify",
        f"dataset.path={path}",
        *SMALL,
        "loader.min_batches=3",
    )
    labels = [row["label"] for row in predict(run, path)]
    counts = [[int(row[name]) for name in "abc"] for row in read_rows(run.folder / "confusion.csv")]
    assert counts == confusion_matrix(y[30:], labels).tolist()
    np.savetxt(tmp_path / "bare.tsv", x[30:], delimiter="\t")
    assert [row["label"] for row in predict(run, tmp_path / "bare.tsv")] == labels
    assert "trained on audio" in refused("predict", f"ckpt={pitches.best}", f"input={path}")


def test_regression_predicts_in_the_targets_units(predict, tmp_path):
    level = np.random.default_rng(0).uniform(-1, 1, 80)
    np.savez(path := tmp_path / "t.npz", x=np.tile(level[:, None], 6), y=500 + 100 * level)
    quick = "optimizer.lr=0.03", "loader.min_batches=50"
    run = train(tmp_path / "run", "experiment=regress", f"dataset.path={path}", *SMALL, *quick)
    rows = predict(run, path, "quantiles=0.05,0.95")
    low, mean, high = (
        np.array([float(row[k]) for row in rows]) for k in ("q5", "prediction", "q95")
    )
    assert np.abs(mean - 500 - 100 * level).mean() < 12
    assert ((low < mean) & (mean < high)).all()


@pytest.mark.parametrize("head", ["normal", "gamma"])
def test_few_validation_examples_widen_intervals_that_are_too_narrow(tmp_path, head):
    y = 100 + np.concatenate([np.tile([-1.0, 1], 10), np.arange(-4, 5)])
    x = np.zeros((29, 4))
    np.savez(tmp_path / "t.npz", x_train=x[:20], y_train=y[:20], x_val=x[20:], y_val=y[20:])
    data = f"dataset.path={tmp_path}/t.npz", "dataset.test_split=0", f"head={head}"
    _, splits, task = build("regress", tmp_path, *data, *SMALL)
    for parameter in task.model.network.decoder.parameters():
        torch.nn.init.zeros_(parameter)
    with torch.no_grad():
        task.eval().calibrate(splits)
        low, high = task.model.quantiles(torch.zeros(1, 4, 1), [0.1, 0.9]).flatten().tolist()
        assert task.model(torch.zeros(1, 4, 1)).item() == pytest.approx(100)
    assert (high - low) / 2 == pytest.approx(4, rel=0.08)  # the eighth smallest error of nine
    task.prepare(splits)  # as a run does that is fine-tuned from this one
    assert not task.model.widening.any()
