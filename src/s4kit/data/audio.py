"""Reading sound, and turning it into integers and back."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor
lazy import soundfile
lazy import soxr

from s4kit.limits import require_memory
from s4kit.nn import Schema
from s4kit.ssm.options import choose

SUFFIXES = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc", ".caf"}
UNREADABLE = {".m4a", ".aac", ".amr", ".wma", ".webm", ".3gp", ".mp4"}  # as phones record
CONVERT = "Convert such files first, as with: ffmpeg -i NAME.m4a NAME.wav"
QUANTIZATIONS = ("mu-law", "linear")
UNKNOWN_SIZE = 0x7FFF0000  # and above: what a recorder puts in the header of a stream


def read_audio(path: Path, rate: int | None, file: IO[bytes] | None = None) -> tuple[Tensor, int]:
    """The mean of the channels, at `rate` or else the file's own, and that rate."""
    with _opened(path, file) as sound:
        found = sound.samplerate
        require_memory(8 * sound.frames * sound.channels, f"reading {path}", "Cut it into parts.")
        channels = sound.read(dtype="float32", always_2d=True).T
    wave = sum(channels[1:], channels[0]) / len(channels)  # far faster than a mean along short rows
    if not len(wave) or not np.isfinite(wave).all():
        raise ValueError(f"{path} holds {'NaN or infinity' if len(wave) else 'no sound'}")
    if rate is not None and rate != found:
        # soxr rounds the length, which would leave nothing of the shortest sounds.
        padded = np.append(wave, np.zeros(found // rate + 1, np.float32))
        wave = soxr.resample(padded, found, rate)[: Sound(path, len(wave), found).length(rate)]
    return torch.from_numpy(wave), rate or found


@contextmanager
def _opened(path: Path, file: IO[bytes] | None = None) -> Iterator[Any]:
    if file is None and not path.is_file():
        raise FileNotFoundError(f"there is no audio file at {path.absolute()}")
    if path.suffix.lower() in UNREADABLE:
        raise ValueError(f"{path} is in a format that s4kit does not read. {CONVERT}")
    try:
        with soundfile.SoundFile(file or path) as sound:
            # The library reads a WAV that was cut short, and only notes it in its log.
            sizes = re.search(r"data : (\d+) \(should be (\d+)\)", sound.extra_info)
            if sizes and int(sizes[2]) < int(sizes[1]) < UNKNOWN_SIZE:
                raise ValueError(f"{path} is cut short: it has {sizes[2]} of {sizes[1]} bytes")
            if not sound.frames:
                raise ValueError(f"{path} holds no sound")
            yield sound
    except soundfile.LibsndfileError as error:
        cause = "it is empty" if not (file or path.stat().st_size) else error.error_string
        raise ValueError(f"cannot read {path} as audio: {cause}") from error


@dataclass(frozen=True, slots=True)
class Sound:
    """An audio file of which only the header has been read."""

    path: Path
    frames: int
    rate: int

    @classmethod
    def at(cls, path: Path) -> Sound:
        with _opened(path) as sound:
            return cls(path, sound.frames, sound.samplerate)

    def length(self, rate: int) -> int:
        return -(-self.frames * rate // self.rate)


@dataclass(frozen=True)
class Sounds:
    """Rows that are read from their files each time that they are needed."""

    sounds: list[Sound]
    rate: int

    def __getitem__(self, index: int, /) -> Tensor:
        return read_audio(self.sounds[index].path, self.rate)[0][:, None]


@dataclass(frozen=True)
class Quantizer:
    """Cuts [−1, 1] into `levels` bins: equal ones, or by µ-law finer ones near silence.

    `normalize` first stretches a clip so that it spans the whole range.
    """

    quantization: str = "mu-law"
    levels: int = 256
    normalize: bool = False

    def __post_init__(self) -> None:
        choose("quantization", self.quantization, QUANTIZATIONS)

    @classmethod
    def of(cls, schema: Schema) -> Quantizer:
        return cls(str(schema.quantization), schema.levels or 256, schema.normalize)

    def encode(self, wave: Tensor) -> Tensor:
        low, high = wave.aminmax()
        if self.normalize and high > low:
            wave = 2 * (wave - low) / (high - low) - 1
        if self.quantization == "mu-law":
            wave = wave.sign() * torch.log1p((self.levels - 1) * wave.abs()) / math.log(self.levels)
        codes = ((wave + 1) * (self.levels / 2)).floor().clamp(0, self.levels - 1)
        return codes.to(torch.uint8 if self.levels <= 256 else torch.int32)

    def decode(self, codes: Tensor) -> Tensor:
        """The middle of each bin."""
        wave = (codes + 0.5) / (self.levels / 2) - 1
        if self.quantization == "linear":
            return wave
        return wave.sign() * torch.expm1(wave.abs() * math.log(self.levels)) / (self.levels - 1)
