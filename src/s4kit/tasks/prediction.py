"""A trained model's answers for new files, as rows of a table and a plot."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from s4kit.data.audio import Sound
from s4kit.data.collection import as_ragged, read_collection
from s4kit.data.examples import Ragged
from s4kit.distributions import PointHead
from s4kit.nn import PairDecoder, Regressor, Schema, SequenceModel

BATCH_VALUES = 2**15  # positions that the backbone sees at once
AUDIO_VALUES = 2**20
MOST_DRAWN = 40  # classes
MOST_PANELS = 8


class Predictions(NamedTuple):
    rows: list[Sequence[object]]  # the header first
    figure: Figure


def classify(model: SequenceModel, path: Path) -> Predictions:
    classes = model.schema.classes
    names, logits = _answers(model, path)
    chances = logits.double().softmax(1)
    best, labels = chances.max(1)
    rows: list[Sequence[object]] = [["input", "label", "probability", *(f"p_{c}" for c in classes)]]
    for name, label, row in zip(
        names, labels.tolist(), chances.numpy().round(7).tolist(), strict=True
    ):
        rows.append([name, classes[label], row[label], *row])

    figure = Figure(figsize=(10, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    counts = labels.bincount(minlength=len(classes))
    shown = counts.argsort(descending=True, stable=True)[:MOST_DRAWN].sort().values.tolist()
    left.barh(range(len(shown)), counts[shown].numpy())
    left.set_yticks(range(len(shown)), [classes[i][:20] for i in shown], parse_math=False)
    left.set(title="predicted labels", xlabel="inputs")
    left.invert_yaxis()
    right.hist(best.numpy(), bins=20, range=(0, 1))
    right.set(title="probability of the predicted label", ylabel="inputs")
    right.yaxis.set_major_locator(MaxNLocator(integer=True))
    return Predictions(rows, figure)


def regress(model: Regressor, path: Path, shares: Sequence[float]) -> Predictions:
    schema = model.schema
    names, raw = _answers(model.network, path)
    values = estimates(
        model.head, model.widened(raw.to(model.widening.device)).double(), shares
    ).cpu()
    count = values.shape[2]
    targets = schema.target_names or [f"target {index + 1}" for index in range(count)]
    rows: list[Sequence[object]] = [
        ["input", "target", "prediction", *quantile_names(values, shares)]
    ]
    for name, row in zip(names, values.permute(1, 2, 0).tolist(), strict=True):
        rows += [[name, target, *cells] for target, cells in zip(targets, row, strict=True)]

    figure, panels = stacked_panels(count)
    for axes, target, columns in zip(panels, targets, values.permute(2, 0, 1), strict=False):
        draw_estimates(axes, np.arange(len(names)), columns[:, columns[0].argsort()], shares)
        axes.set_title(target, parse_math=False)
    panels[-1].set_xlabel("inputs, sorted by prediction")
    return Predictions(rows, figure)


def estimates(head: Any, raw: Tensor, shares: Sequence[float]) -> Tensor:
    """The mean and then each quantile, along a new first axis. A point head has only its mean."""
    mean: Tensor = head.expectation(raw)[None]
    return mean if isinstance(head, PointHead) else torch.cat([mean, head.quantiles(raw, shares)])


def quantile_names(values: Tensor, shares: Sequence[float]) -> list[str]:
    return [f"q{100 * share:g}" for share in shares[: len(values) - 1]]


def stacked_panels(count: int) -> tuple[Figure, Any]:
    count = min(count, MOST_PANELS)
    figure = Figure(figsize=(10, height := 1 + 2.2 * count))
    # Fixed margins: an automatic layout would draw every panel twice.
    figure.subplots_adjust(0.09, 0.6 / height, 0.98, 1 - 0.4 / height, hspace=0.45)
    return figure, figure.subplots(count, 1, squeeze=False)[:, 0]


def draw_estimates(axes: Any, places: Any, values: Tensor, shares: Sequence[float]) -> None:
    marker = "." if len(places) < 60 else None
    axes.plot(places, values[0].numpy(), color="C1", marker=marker, label="prediction")
    if len(values) > 2:
        band = f"{100 * shares[0]:g}% to {100 * shares[-1]:g}%"
        axes.fill_between(places, *values[[1, -1]].numpy(), color="C1", alpha=0.25, label=band)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")


@torch.no_grad()
def _answers(model: SequenceModel, path: Path) -> tuple[list[str], Tensor]:
    """Each input's name, and the model's outputs for it."""
    schema, device = model.schema, next(model.parameters()).device
    if model.decoder.per_step or isinstance(model.decoder, PairDecoder):
        raise ValueError("s4kit predict needs a model with one answer for each sequence")
    examples = read_collection(path, schema.channels_first, schema).examples
    _check_kind(path, examples[0].content, schema)
    rows = as_ragged(examples, torch.zeros(len(examples)), schema.sample_rate, keep=False)
    order = rows.lengths.argsort(descending=True, stable=True)
    outputs = []
    for indices in _batches(rows, order, AUDIO_VALUES if schema.sample_rate else BATCH_VALUES):
        x, _, mask, *_ = rows[indices]
        if schema.levels and not ((x >= 0) & (x < schema.levels)).all():
            raise ValueError(f"{path}: the model takes values from 0 to {schema.levels - 1}")
        outputs.append(model(x.to(device), None if mask is None else mask.to(device)).cpu())
    answers = torch.cat(outputs)[order.argsort()]
    if (wrong := ~answers.isfinite().all(1)).any():
        name = examples[int(wrong.byte().argmax())].name
        raise ValueError(f"{path}: the values of {name} are too far from any seen in training")
    return [example.name for example in examples], answers


def _batches(rows: Ragged, longest_first: Tensor, size: int) -> Iterator[Tensor]:
    start = 0
    while start < len(rows):
        count = max(1, size // int(rows.lengths[longest_first[start]]))
        yield longest_first[start : start + count]
        start += count


def _check_kind(path: Path, content: Tensor | Sound, schema: Schema) -> None:
    if isinstance(content, Sound) != bool(schema.sample_rate):
        kinds = ("series", "audio") if schema.sample_rate else ("audio", "series")
        raise ValueError(f"{path} holds {kinds[0]}, and the model was trained on {kinds[1]}")
    if isinstance(content, Tensor) and content.shape[1] != schema.channels:
        raise ValueError(
            f"{path} has {content.shape[1]} channels, and the model was trained on "
            f"{schema.channels}"
        )
