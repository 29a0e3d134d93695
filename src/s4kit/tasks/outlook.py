"""The forecast that follows the end of a CSV file."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
lazy from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from s4kit.data.interval import DAY, Interval
from s4kit.data.panel import Panel, Spelling, read_panel
from s4kit.data.series_ids import id_text
from s4kit.data.windows import Windows, group_moments, with_calendar
from s4kit.nn import Forecaster
from s4kit.tasks.prediction import (
    MOST_PANELS,
    Predictions,
    draw_estimates,
    estimates,
    quantile_names,
    stacked_panels,
)

log = logging.getLogger(__name__)

BATCH = 512
WEEKS_TO_TELL = 6  # with fewer, a time of the week may lack values by chance


@torch.no_grad()
def forecast(
    model: Forecaster, path: Path, shares: Sequence[float], spelling: Spelling
) -> Predictions:
    """For each target of each id, from the last row in which any of its targets has a value."""
    timing, targets, horizon = model.timing, model.schema.target_names, model.horizon
    spelling = replace(spelling, id=spelling.id or timing.id)
    interval = timing.interval and Interval(*timing.interval)
    panel = read_panel(path, spelling, targets, timing.inputs, interval, usual_date=timing.date)
    windows = _last_windows(model, panel, path)
    values, pasts = _estimate(model, windows, shares, panel, path)
    if (closed := _closed(panel, windows.origins, horizon)).any():
        log.warning("Times of the week at which %s never has a value get no forecast.", path)
        values = values.masked_fill(closed.repeat_interleave(len(targets), 0), torch.nan)

    lasts = _last_times(panel, windows.origins)
    interval = panel.interval or Interval(1, "number")
    ahead = {last: interval.after(last, horizon) for last in set(lasts)}
    written = {last: _written(times) for last, times in ahead.items()}
    keys = [panel.columns.date or "step", *panel.columns.keys]
    rows: list[Sequence[object]] = [[*keys, "target", "forecast", *quantile_names(values, shares)]]
    for index, series in enumerate(values.permute(1, 2, 0).tolist()):
        group, target = divmod(index, len(targets))
        names = *(panel.ids[group] if panel.ids else ()), targets[target]
        steps = zip(written[lasts[group]], series, strict=True)
        rows += [[time, *names, *cells] for time, cells in steps]

    figure, panels = stacked_panels(len(windows))
    for index, (axes, past) in enumerate(zip(panels, pasts, strict=False)):
        last = lasts[index // len(targets)]
        before = interval.after(last, len(past), start=1 - len(past))
        axes.plot(before, past.numpy(), color="C0", linewidth=1, label="past")
        draw_estimates(axes, ahead[last], values[:, index], shares)
        axes.set_title(_title(panel, index), parse_math=False)
        if interval.unit != "number":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator(), tz=last.tz))  # type: ignore[no-untyped-call]
    return Predictions(rows, figure)


def _estimate(
    model: Forecaster, windows: Windows, shares: Sequence[float], panel: Panel, path: Path
) -> tuple[Tensor, Tensor]:
    """(estimates, series, horizon), NaN for a series that is too short; and the first pasts."""
    parts, counts = [], []
    for indices in torch.arange(len(windows)).split(BATCH):
        x, *_, moments = windows[indices].on(model.linear.device)
        counts.append(x[..., 0].isfinite().sum(1).cpu())
        history = model.history(x, cast(Tensor, moments))
        parts.append(estimates(*model.distribution(history), shares).cpu())
    values, known = torch.cat(parts, 1), torch.cat(counts)
    needed = max(1, min(model.timing.season, model.lookback // 4))
    if (few := known < needed).any():
        index = int(few.byte().argmax())
        cause = (
            f"{_title(panel, index)} has {known[index]} values in its last {model.lookback} "
            f"steps, and needs {needed}"
        )
        if few.all():
            raise ValueError(f"{path} is too short: {cause}")
        log.warning("%d series of %s get no forecast: %s.", few.sum(), path, cause)
    first = windows[torch.arange(min(len(windows), MOST_PANELS))].inputs
    return values.where(~few[:, None], torch.nan), first[:, -4 * model.horizon :, 0]


def _closed(panel: Panel, origins: Any, horizon: int) -> Tensor:
    """(groups, horizon): the steps like a shop's Sundays or nights, of which nothing was learnt."""
    interval, starts = panel.interval, panel.edges[:-1]
    if interval is None or interval.unit != "second" or 7 * DAY % interval.count:
        return torch.zeros(len(origins), horizon, dtype=torch.bool)
    week, rows = int(7 * DAY // interval.count), np.flatnonzero(panel.known)
    groups = np.searchsorted(starts, rows, side="right") - 1
    seen = np.zeros((len(origins), horizon + 1), bool)  # the last is for the rest of the week
    seen[groups, np.minimum((rows - origins[groups]) % week, horizon)] = True
    firsts = origins.copy()
    np.minimum.at(firsts, groups, rows)
    is_long = origins - firsts >= WEEKS_TO_TELL * week
    return torch.from_numpy(~seen[:, np.arange(horizon) % week] & is_long[:, None])


def _last_windows(model: Forecaster, panel: Panel, path: Path) -> Windows:
    values = with_calendar(panel, path) if model.timing.calendar else panel.values
    starts, ends = panel.edges[:-1], panel.edges[1:]
    rows = panel.known * np.arange(len(values))
    origins = np.maximum.reduceat(rows, starts).clip(min=starts) + 1
    # A series that the model knows keeps its scale from training. A new one brings its own.
    trained = {name: index for index, name in enumerate(model.timing.ids or [""])}
    places = torch.tensor([trained.get(name, -1) for name in map(id_text, panel.ids or [()])])
    moments, new = model.moments.cpu()[places], (places < 0).numpy()
    moments[new] = group_moments(values, starts[new], ends[new])
    sizes = len(panel.columns.targets), model.lookback, model.horizon
    return Windows(values, moments, starts, ends, origins, *sizes)


def _last_times(panel: Panel, origins: Any) -> list[Any]:
    """The time of the step before each origin. Without times, steps count from 1."""
    if panel.times is None:
        return list((origins - panel.edges[:-1]).astype(float))
    return list(panel.times[np.searchsorted(panel.rows, origins - 1)])


def _written(times: Any) -> list[Any]:
    if times.dtype.kind == "f":
        return [int(time) if time.is_integer() else time for time in times.tolist()]
    if times.tz is None and times.is_normalized:
        return list(times.strftime("%Y-%m-%d"))
    return [time.isoformat(" ") for time in times]


def _title(panel: Panel, index: int) -> str:
    group, target = divmod(index, len(panel.columns.targets))
    return " of ".join([panel.columns.targets[target], *map(id_text, panel.ids[group : group + 1])])
