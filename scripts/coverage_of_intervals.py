"""How often the default 80% intervals hold what comes next, by the size of the data.

python scripts/coverage_of_intervals.py forecast|regress [SIZE ...]

Each run is a whole `s4kit train` on made-up data. It trains and validates as on data of that size,
and is tested on far more, so that its coverage is measured closely.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import runs
from scipy.signal import lfilter

TESTED = 600
HORIZON = 7


def tables(folder: Path, size: int) -> Iterator[list[str]]:
    random, days = np.random.default_rng(size), np.arange(size + TESTED)
    week, noise = random.normal(size=7)[days % 7], random.normal(size=(4, len(days)))
    for series in (
        week + noise[0] / 2,
        noise[1].cumsum(),
        week + lfilter([1], [1, -0.8], noise[2]),
        days / 10 + noise[3],
        week + random.standard_t(3, len(days)),
        random.poisson(30 * np.exp(week / 4)),
    ):
        dates = pd.date_range("2020-01-01", periods=len(days))
        pd.DataFrame({"date": dates, "x": series}).to_csv(path := folder / "x.csv", index=False)
        ends = f"dataset.split_ends=[{size * 7 // 10},{size * 8 // 10},{len(days)}]"
        yield [f"dataset.path={path}", f"dataset.horizon={HORIZON}", ends]


def arrays(folder: Path, size: int) -> Iterator[list[str]]:
    random, kept = np.random.default_rng(size), size * 8 // 10
    for noise in 0.1, 0.2, 0.5, 1, 2, 4:
        x = random.normal(size=(kept + TESTED, 24)).cumsum(1) / 4
        y = x[:, 12:].mean(1) + noise * random.normal(size=len(x))
        path = folder / "x.npz"
        np.savez(path, x_train=x[:kept], y_train=y[:kept], x_test=x[kept:], y_test=y[kept:])
        yield [f"dataset.path={path}"]


def coverage(arguments: list[str]) -> float:
    with tempfile.TemporaryDirectory() as name:
        run, log = Path(name) / "run", Path(name) / "log"
        if runs.finish(runs.start([*arguments, f"hydra.run.dir={run}"], log)) != 0:
            raise SystemExit(log.read_text())
        return json.loads((run / "metrics.json").read_text())["test/coverage"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("experiment", choices=["forecast", "regress"])
    parser.add_argument("sizes", nargs="*", type=int, default=[40, 120, 500])
    options = parser.parse_args()
    print("| Size | Mean | Lowest | Highest |\n|---|---|---|---|")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            cases = (tables if options.experiment == "forecast" else arrays)(Path(folder), size)
            found = [coverage([f"experiment={options.experiment}", *case]) for case in cases]
        print(
            f"| {size} | {np.mean(found):.0%} | {min(found):.0%} | {max(found):.0%} |", flush=True
        )
