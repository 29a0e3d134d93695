import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Ridge
from torch.testing import assert_close

import s4kit
from s4kit.data import Forecasts, Store
from s4kit.data.panel import Spelling
from s4kit.tasks import forecasting, linear_forecast, outlook, ridge
from s4kit.tasks.evidence import proven_share

from .conftest import train
from .recipes import build

DAYS = pd.date_range("2021-01-01", periods=700, freq="D")
WEEK = np.array([0.0, 10, 20, 10, 0, -10, -30])
SMALL = "model.d_model=4", "model.n_layers=1", "model.layer.d_state=4", "loader.batch_size=16"


def sales(steps=700, seed=0):
    """A weekly pattern in noise of deviation 2."""
    return 1e6 + WEEK[np.arange(steps) % 7] + 2 * np.random.default_rng(seed).normal(size=steps)


def write(path, **columns):
    pd.DataFrame({"day": DAYS, **columns}).to_csv(path, index=False)
    return path


def load(path, **options):
    return Forecasts(path=str(path), horizon=7, lookback=21, **options).load(Store(path.parent))


def everything(windows):
    return windows[torch.arange(len(windows))]


def prepared(path, *overrides):
    sizes = "dataset.horizon=7", "dataset.lookback=21"
    return build("forecast", path.parent, f"dataset.path={path}", *sizes, *SMALL, *overrides)[1:]


def scores(task, windows):
    with torch.no_grad():
        return {
            k: float(v.total / v.weight) for k, v in task.eval().test(everything(windows)).items()
        }


def test_splits_follow_time_and_scaling_sees_only_training(tmp_path):
    splits = load(write(tmp_path / "t.csv", x=np.arange(700.0)))
    spans = [everything(part).targets for part in (splits.train, splits.val, splits.test)]
    assert [(t.min().item(), t.max().item(), len(t)) for t in spans] == [
        (21, 489, 463),
        (490, 559, 64),
        (560, 699, 134),
    ]
    batch = everything(splits.test)
    assert_close(batch.inputs[:, :, 0], batch.targets[:, :1] + torch.arange(-21, 0))
    assert_allclose(batch.moments[0, :, 0], [244.5, np.arange(490).std()])


def test_rows_that_only_give_the_dates_to_come_are_in_no_split(tmp_path):
    splits = load(write(tmp_path / "t.csv", x=np.append(np.arange(500.0), [np.nan] * 200)))
    firsts = [everything(part).targets[0, 0] for part in (splits.val, splits.test)]
    assert firsts == [350, 400]


def test_many_series_are_cut_at_the_same_dates_and_never_mixed(tmp_path):
    parts = [
        pd.DataFrame({"day": DAYS, "shop": shop, "x": np.arange(700) + 1000 * index})[first:]
        for index, (shop, first) in enumerate({"a": 0, "b": 400, "c": 650}.items())
    ]
    pd.concat(parts).sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv", index=False)
    splits = load(tmp_path / "t.csv")
    batches = [everything(part) for part in (splits.train, splits.val, splits.test)]
    days = [batch.targets[batch.targets.isfinite()] % 1000 for batch in batches]
    assert days[0].max() < days[1].min() <= days[1].max() < days[2].min()
    for batch in batches:
        truth = batch.targets[:, :1] + torch.arange(-21, 0)
        assert_close(
            batch.inputs[..., 0],
            truth.where(batch.inputs[..., 0].isfinite(), torch.nan),
            equal_nan=True,
        )


def test_the_baselines_are_ridge_regression_and_last_week(tmp_path, monkeypatch):
    monkeypatch.setattr(linear_forecast, "PENALTIES", (0.05,))
    monkeypatch.setattr(linear_forecast, "simple_forecasts", lambda *_: [torch.zeros(21, 7)])
    series = sales()
    splits, task = prepared(write(tmp_path / "t.csv", x=series))
    windows = np.lib.stride_tricks.sliding_window_view(series / series[:490].std(), 28)
    x, y = np.split(windows - windows[:, :21].mean(1, keepdims=True), [21], axis=1)
    spread = np.hypot(x[:463].std(1), 0.05) + 0.1
    ridge = Ridge(0.05 * 463, fit_intercept=False)
    ridge.fit(x[:463], y[:463], sample_weight=(spread.mean() / spread) ** 2)
    found = scores(task, splits.test)
    assert found["mse_linear"] == pytest.approx(
        np.mean((ridge.predict(x[539:]) - y[539:]) ** 2), 1e-4
    )
    assert found["mse_naive"] == pytest.approx(np.mean((x[539:, -7:] - y[539:]) ** 2), 1e-4)
    assert found["mse"] == pytest.approx(found["mse_linear"])  # where training starts


def test_ridge_fits_the_targets_that_are_there_and_leans_to_its_prior():
    x = torch.randn(4000, 30).double()
    y = x[:, :1] + torch.randn(4000, 1)
    holes = y[:, :1].where(torch.arange(4000)[:, None] % 4 > 0, torch.nan)
    there = holes[:, 0].isfinite()
    truth = torch.linalg.lstsq(x[there], holes[there]).solution
    assert_close(ridge.Ridge(x, holes).weights(0, 0 * truth), truth, atol=1e-5, rtol=0)
    prior = torch.randn(30, 1).double()
    rest = Ridge(0.5 * 40, fit_intercept=False).fit(x[:40], (y - x @ prior)[:40])
    assert_allclose(
        (ridge.Ridge(x[:40], y[:40]).weights(0.5, prior) - prior).flatten(), rest.coef_.ravel()
    )


def test_the_simple_forecasts_are_the_mean_the_last_value_and_the_average_season():
    past = torch.tensor([1.0, 2, 9, 3, 6, 9])
    forecasts = [5 + (past - 5) @ each for each in linear_forecast.simple_forecasts(6, 4, 3)]
    assert_allclose(forecasts, [[5] * 4, [9] * 4, [2, 4, 9, 2], [3, 5, 10, 3]], atol=1e-6)


def test_intervals_from_tiny_tables_hold_four_values_in_five(tmp_path):
    random, path, found = np.random.default_rng(0), tmp_path / "t.csv", []
    _, task = prepared(write(path, x=sales()))
    for index in range(24):
        noise = random.normal(size=700)
        series = noise.cumsum() if index % 2 else WEEK[np.arange(700) % 7] + 10 * noise
        splits = load(write(path, x=series), split_ends=[56, 64, 300])
        task.prepare(splits)
        torch.nn.init.normal_(next(task.model.network.decoder.parameters()))  # it has overfitted
        with torch.no_grad():
            task.eval().calibrate(splits)
        found.append(scores(task, splits.test)["coverage"])
    assert 0.76 < np.mean(found) < 0.88
    assert min(found) > 0.55


def test_only_a_correction_that_holds_up_across_time_is_kept():
    errors, noise = torch.randn(2, 1000, generator=torch.Generator().manual_seed(0))

    def share(correction, stretches=10):
        return proven_share(lambda share: (errors - share * correction) ** 2, stretches, 2)

    assert (share(errors), share(2.5 * errors), share(noise)) == (1, 0.4, 0)
    assert share(errors * (torch.arange(1000) < 100)) == 0  # one lucky stretch
    assert share(errors, stretches=2) == 0


def test_the_layers_learn_what_an_input_foretells(tmp_path):
    orders = np.random.default_rng(0).normal(size=701)
    path = write(tmp_path / "t.csv", x=orders[:-1], orders=orders[1:])
    data = f"dataset.path={path}", "dataset.target=x", "dataset.horizon=1", "dataset.lookback=24"
    steps = (
        "trainer.max_steps=150",
        "optimizer.lr=0.02",
        "loader.batch_size=64",
        "task.patch=2",
        "model.d_model=16",
    )
    run = train(tmp_path / "run", "experiment=forecast", *data, *SMALL, *steps)
    assert run.metrics["test/mse"] < 0.4 * run.metrics["test/mse_linear"]
    assert run.metrics["test/trust"] > 0.7
    assert 0.65 < run.metrics["test/coverage"] < 0.97


def test_a_checkpoint_without_trust_forecasts_with_its_whole_network(tmp_path):
    _, task = prepared(write(tmp_path / "t.csv", x=sales()))
    task.model.trust.zero_()
    task.load_state_dict({k: v for k, v in task.state_dict().items() if k != "model.trust"})
    assert task.model.trust.tolist() == [1, 1, 1]


def test_missing_targets_are_neither_scored_nor_fitted(tmp_path):
    series = sales()
    series[np.random.default_rng(1).random(700) < 0.1] = np.nan
    splits, task = prepared(write(tmp_path / "t.csv", x=series))
    batch = everything(splits.test)
    errors = (task.model.eval()(batch.inputs)[..., 0] - batch.targets) / np.nanstd(series[:490])
    assert scores(task, splits.test)["mse"] == pytest.approx(errors.square().nanmean().item())
    assert task(batch)["loss"].weight == batch.targets.isfinite().sum()
    task(batch)["loss"].total.backward()
    assert all(p.grad.isfinite().all() for p in task.parameters())
    assert scores(task, splits.test)["mse"] < 0.1


@pytest.mark.parametrize("head", ["normal", "student_t", "gamma", "beta", "negative_binomial"])
def test_every_head_gives_ordered_quantiles_in_the_series_units(tmp_path, head):
    counts = stats.poisson(20 + WEEK[np.arange(700) % 7] / 2).rvs(random_state=0) + 1.0
    counts[::17] = np.nan
    series = counts / 100 if head == "beta" else counts
    splits, task = prepared(write(tmp_path / "t.csv", x=series), f"head={head}")
    assert 0.7 < scores(task, splits.test)["coverage"] < 0.92
    low, middle, high = task.model.quantiles(torch.tensor(series)[None, :, None], [0.1, 0.5, 0.9])
    assert ((low > 0) & (low < middle) & (middle < high)).all()
    assert middle.mean() == pytest.approx(np.nanmean(series), rel=0.2)


@pytest.mark.parametrize(("period", "expected"), [(13, 13), (50, 50), (None, 1)])
def test_without_dates_the_season_comes_from_the_data(tmp_path, period, expected):
    noise = np.random.default_rng(0).normal(size=700)
    series = np.resize(noise[:period], 700) + 0.1 * noise if period else noise.cumsum()
    np.savetxt(tmp_path / "t.csv", series, header="x", comments="")
    splits = Forecasts(path=str(tmp_path / "t.csv"), horizon=5).load(Store(tmp_path))
    assert splits.schema.timing["season"] == expected


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    path = write(folder / "t.csv", **{"=sales": sales(), "note": "ok", "heat": sales(seed=1) / 7})
    data = f"dataset.path={path}", "dataset.target='=sales'", "dataset.horizon=7"
    steps = "trainer.max_steps=20", "trainer.val_check_interval=10"
    return train(folder / "run", "experiment=forecast", *data, *SMALL, *steps), path


def test_a_forecast_is_dated_and_in_the_files_units(shop, predict):
    run, path = shop
    assert run.metrics["test/mse"] < 0.75 * run.metrics["test/mse_naive"]
    rows = predict(run, path)
    assert list(rows[0]) == ["day", "target", "forecast", "q10", "q50", "q90"]
    assert [row["day"] for row in rows] == [f"2022-12-0{day}" for day in range(2, 9)]
    assert rows[0]["target"] == "'=sales"
    low, mean, high = (
        np.array([float(row[k]) for row in rows]) for k in ("q10", "forecast", "q90")
    )
    assert_allclose(mean, 1e6 + WEEK, atol=3, rtol=0)
    assert_allclose(high - low, 2 * 2 * stats.norm.ppf(0.9), rtol=0.35)
    table = torch.tensor(pd.read_csv(path)[["=sales", "heat"]].to_numpy())
    assert_allclose(s4kit.load(run.best)(table[None]).detach().flatten(), mean, rtol=1e-9)


def test_only_the_latest_rows_matter_in_any_order_and_spelling(shop, predict, tmp_path):
    run, path = shop
    frame = pd.read_csv(path, parse_dates=["day"]).iloc[:-100:-1, ::-1]
    frame.to_csv(tmp_path / "new.csv", sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    assert predict(run, tmp_path / "new.csv") == predict(run, path)


def test_each_id_is_forecast_from_its_own_end(shop, predict, tmp_path):
    run, path = shop
    frame = pd.read_csv(path)
    parts = {("new", "pen"): frame[-2:], ("old", "ink"): frame[:-1], ("old", "pen"): frame}
    pd.concat(parts, names=["shop", "item"]).reset_index([0, 1]).to_csv(
        tmp_path / "new.csv", index=False
    )
    new, old, same = np.split(np.array(predict(run, tmp_path / "new.csv", "id=[shop,item]")), 3)
    assert [part[0]["day"] for part in (old, same)] == ["2022-12-01", "2022-12-02"]
    assert (new[0]["shop"], new[0]["item"], new[0]["forecast"]) == ("new", "pen", "")
    assert_allclose([float(row["forecast"]) for row in old], 1e6 + np.roll(WEEK, 1), atol=3, rtol=0)


def test_predict_refuses_what_the_model_cannot_forecast(shop, refused, tmp_path):
    run, path = shop
    frame, new = pd.read_csv(path), tmp_path / "new.csv"
    command = "predict", f"ckpt={run.best}", f"input={new}", f"out={tmp_path}/out.csv"
    for rows, cause in (
        (frame[::7], "has a row every 7 days, and the model learnt one every 1 day"),
        (frame[-3:], "is too short: =sales has 3 values"),
        (frame.drop(columns="heat"), "unknown column 'heat'"),
    ):
        rows.to_csv(new, index=False)
        assert cause in refused(*command)
    assert "the input itself" in refused(*command, f"out={new}", "overwrite=true")
    assert "exists" in refused(*command, f"out={path}")
    assert "between 0 and 1" in refused(*command, "quantiles=10,90")
    assert list(tmp_path.iterdir()) == [new]


def test_too_few_rows_are_refused(tmp_path):
    (tmp_path / "t.csv").write_text("x\n" + "1\n2\n" * 10)
    with pytest.raises(ValueError, match=r"t\.csv is too short: a horizon of 7 needs 20 steps"):
        load(tmp_path / "t.csv")


def test_thinning_the_validation_windows_does_not_lose_a_good_correction(tmp_path, monkeypatch):
    path = write(tmp_path / "t.csv", x=sales())
    splits, task = prepared(path, "dataset.val_windows=12")
    stretches = []
    monkeypatch.setattr(forecasting, "proven_share", lambda _, n, __: stretches.append(n) or 1)
    with torch.no_grad():
        task.eval().calibrate(splits)
    assert stretches == [10, 10]  # 70 days hold 64 windows, and about ten weeks


def test_a_new_run_forgets_a_loaded_calibration(tmp_path):
    splits, task = prepared(write(tmp_path / "t.csv", x=sales()), "task.skip=false")
    task.model.trust.zero_()
    task.prepare(splits)
    assert task.model.trust.tolist() == [1, 1, 1]


def test_a_checkpoint_whose_splits_held_the_rows_to_come_is_not_scored(tmp_path, refused):
    path = write(tmp_path / "t.csv", x=np.append(sales(600), [np.nan] * 100))
    data = "experiment=forecast", f"dataset.path={path}", "dataset.horizon=7"
    run = train(tmp_path / "run", *data, *SMALL, "trainer.max_steps=1", "train.test=false")
    content = run.saved
    del content["schema"]["fingerprint"], content["schema"]["timing"]["to_come"]
    torch.save(content, run.last)
    evaluation = "eval", f"train.ckpt={run.last}", f"hydra.run.dir={tmp_path}/eval"
    assert "which have no target" in refused(*evaluation)
    assert s4kit.load(run.last).horizon == 7


def test_days_on_which_a_shop_is_always_closed_get_no_forecast(tmp_path):
    frame = pd.DataFrame({"day": DAYS, "x": sales()})[:-3]
    shops = {"open": frame, "closed": frame[frame["day"].dt.day_name() != "Sunday"]}
    pd.concat(shops, names=["shop"]).reset_index(0).to_csv(path := tmp_path / "t.csv", index=False)
    model = prepared(path)[1].model.eval()
    _, *rows = outlook.forecast(model, path, [0.1, 0.9], Spelling()).rows
    empty = [(shop, pd.Timestamp(day).day_name()) for day, shop, _, x, *_ in rows if np.isnan(x)]
    assert (len(rows), empty) == (14, [("closed", "Sunday")])
