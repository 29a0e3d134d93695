"""What a model's sequences are to people: how a prompt is read, and how samples are saved."""

import io
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import override

import numpy as np
import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F
lazy import soundfile
lazy from PIL import Image, ImageOps

from s4kit.data.audio import Quantizer, read_audio
from s4kit.data.text import read_text, standard_form
from s4kit.data.vocabulary import Vocabulary
from s4kit.nn import Schema

type Prompt = str | os.PathLike[str] | Tensor

TILE_SIZE = 56  # smaller images are enlarged to about this many pixels a side
MAX_ENLARGED = 1024  # images; a grid of more is large enough


@dataclass(frozen=True)
class Medium:
    """Plain numbers, which the other media refine."""

    schema: Schema

    @staticmethod
    def of(schema: Schema) -> Medium:
        if schema.unit:
            return Text(schema)
        if schema.sample_rate:
            return Sound(schema)
        return Pictures(schema) if schema.image else Medium(schema)

    def usual_length(self, prompt_length: int) -> int:
        return prompt_length + (self.schema.length or 1000)

    def read(self, prompt: str | os.PathLike[str], length: int | None) -> Tensor:  # noqa: ARG002
        """A prompt's symbols. Only the first `length` will be used."""
        raise ValueError(f"this model's prompt is a tensor of its symbols, not {prompt!r}")

    def decode(self, sample: Tensor) -> Tensor | str:
        """One sample, in its natural form."""
        return sample

    def files(self, samples: Tensor) -> Iterator[tuple[str, bytes]]:
        """Names and contents, for samples of (count, length)."""
        for index, sample in enumerate(samples):
            file = io.BytesIO()
            self._save(sample, file)
            yield self.file_name(index), file.getvalue()

    def file_name(self, index: int) -> str:
        return f"sample-{index:03}.{self._suffix()}"

    def _suffix(self) -> str:
        return "csv"

    def _save(self, sample: Tensor, file: io.BytesIO) -> None:
        np.savetxt(file, sample.numpy(), "%.9g", ",")


class Text(Medium):
    @override
    def usual_length(self, prompt_length: int) -> int:
        return prompt_length + 500

    @override
    def read(self, prompt: str | os.PathLike[str], length: int | None) -> Tensor:
        """A string is the text itself, and a path is a file of it."""
        any_bytes = self.schema.unit == "byte"
        if not isinstance(prompt, str):
            prompt = read_text(Path(prompt).expanduser(), any_bytes)
        elif not any_bytes:
            prompt = standard_form(prompt)
        return Vocabulary.of(self.schema).encode(prompt)

    @override
    def decode(self, sample: Tensor) -> str:
        return Vocabulary.of(self.schema).decode(sample)

    @override
    def _suffix(self) -> str:
        return "txt"

    @override
    def _save(self, sample: Tensor, file: io.BytesIO) -> None:
        file.write(self.decode(sample).encode())


class Sound(Medium):
    @override
    def read(self, prompt: str | os.PathLike[str], length: int | None) -> Tensor:
        wave, _ = read_audio(Path(prompt).expanduser(), self.schema.sample_rate)
        return Quantizer.of(self.schema).encode(wave)

    @override
    def decode(self, sample: Tensor) -> Tensor:
        return Quantizer.of(self.schema).decode(sample)

    @override
    def _suffix(self) -> str:
        return "wav"

    @override
    def _save(self, sample: Tensor, file: io.BytesIO) -> None:
        wave = self.decode(sample).clamp(-1, 1).numpy()
        soundfile.write(file, wave, self.schema.sample_rate, "PCM_16", format="WAV")


class Pictures(Medium):
    """Row by row. A sample longer than an image goes on into further rows."""

    @override
    def usual_length(self, prompt_length: int) -> int:
        return math.prod(self._shape)

    @override
    def read(self, prompt: str | os.PathLike[str], length: int | None) -> Tensor:
        """Scaled to the model's width. Of a whole image, the top half is used by default."""
        height, width, colours = self._shape
        try:
            with Image.open(Path(prompt).expanduser()) as file:
                image = ImageOps.exif_transpose(file)
                _require_plain_shades(image, prompt)
                if image.mode.startswith("I"):  # 16 bits, which a conversion would clip
                    image = image.point(lambda value: value / 257)
                image = image.convert("RGB" if colours == 3 else "L")
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError(f"cannot read {prompt} as an image: {error}") from error
        rows = max(1, round(image.height * width / image.width))
        pixels = torch.tensor(np.asarray(image.resize((width, rows), Image.Resampling.BOX)))
        if length is None and rows >= height:
            pixels = pixels[: height // 2]
        return (pixels.flatten() * (self._brightest / 255)).round().long()

    @override
    def decode(self, sample: Tensor) -> Tensor:
        return self._pixels(sample[None])[0]

    @override
    def files(self, samples: Tensor) -> Iterator[tuple[str, bytes]]:
        """One grid, filled row by row. Where it fits, each class has a column."""
        classes = len(self.schema.classes)
        columns = math.ceil(len(samples) ** 0.5)
        columns = classes if 1 < classes <= 16 and len(samples) % classes == 0 else columns
        zoom = max(1, TILE_SIZE // max(self._shape[:2])) if len(samples) <= MAX_ENLARGED else 1
        tiles = self._pixels(samples).repeat_interleave(zoom, 1).repeat_interleave(zoom, 2)
        tiles = F.pad(tiles, (0, 0, 1, 1, 1, 1, 0, -len(tiles) % columns), value=96)
        grid = rearrange(tiles, "(row column) h w c -> (row h) (column w) c", column=columns)
        file = io.BytesIO()
        Image.fromarray(grid.squeeze(2).numpy()).save(file, "PNG")
        yield self.file_name(0), file.getvalue()

    @override
    def file_name(self, index: int) -> str:
        return "samples.png"

    def _pixels(self, samples: Tensor) -> Tensor:
        """Bytes, (count, rows, width, colours)."""
        (height, width, colours), values = self._shape, samples.flatten(1)
        rows = max(height, -(-values.shape[1] // (width * colours)))
        values = F.pad(values, (0, rows * width * colours - values.shape[1]))
        shades = (values * (255 / self._brightest)).round().clamp(0, 255).byte()
        return shades.view(-1, rows, width, colours)

    @property
    def _shape(self) -> tuple[int, ...]:
        return *(self.schema.image or ()), self.schema.colours

    @property
    def _brightest(self) -> int:
        return (self.schema.levels or 2) - 1


def _require_plain_shades(image: Image.Image, name: object) -> None:
    if image.mode == "F":
        raise ValueError(f"{name} holds floats, whose range is unknown. Save it with 8 or 16 bits.")
    if image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
        raise ValueError(
            f"{name} has transparent pixels. Save it on the background that the model knows."
        )
