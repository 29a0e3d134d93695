"""What a model has to know about its data."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Schema:
    """The shape and pre-processing of a data set's sequences.

    A checkpoint stores it, so that a model can be rebuilt without the data. Fields therefore hold
    plain values, and a new one needs a default.
    """

    channels: int
    length: int | None = None  # the longest sequence, where known
    levels: int | None = None  # set where the values are integers below it
    classes: tuple[str, ...] = ()
    mean: tuple[float, ...] = (0.0,)  # of the training split: one value, or one per channel
    std: tuple[float, ...] = (1.0,)
    change_std: tuple[float, ...] = (1.0,)  # likewise, of the differences between neighbours
    order: tuple[int, ...] | None = None  # the model reads the positions in this order
    image: tuple[int, int] | None = None  # rows and columns, where the positions are pixels
    target_mean: tuple[float, ...] = ()  # one for each target, where the targets are numbers
    target_std: tuple[float, ...] = ()
    channels_first: bool = False  # how the arrays of an .npz file are laid out
    target_names: tuple[str, ...] = ()
    colours: int = 1  # the values that make one pixel, one after another
    start: int = 0  # the value that a generated sequence is taken to follow
    sample_rate: int | None = None  # set for audio
    quantization: str | None = None  # how amplitudes became integers: mu-law or linear
    normalize: bool = False  # whether each clip was first stretched to the whole range
    unit: str | None = None  # set for text: byte, character or word
    vocabulary: tuple[str, ...] = ()
    fingerprint: str = field(default="", compare=False)  # of files that a user may edit
    horizon: int = 0  # set for forecasts, whose `length` is the steps of the past
    timing: dict[str, Any] = field(default_factory=dict, hash=False)  # their `Timing`'s fields


@dataclass(frozen=True, kw_only=True)
class Timing:
    """How the table that a forecaster learnt from was laid out."""

    season: int
    interval: tuple[float, str] | None  # of the times, if it had any: a count and its unit
    calendar: bool  # whether the last six inputs are the calendar's
    inputs: tuple[str, ...]  # the columns that are read but not forecast
    date: str | None
    id: tuple[str, ...] | str | None  # the columns that name a series
    ids: tuple[str, ...]
    moments: tuple[float, ...]  # flattened (ids or 1, 2, channels): means and deviations
    to_come: int = 0  # rows after the last known target, which the shares of the splits left out
