"""The Long Range Arena's Pathfinder and Path-X."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
lazy from PIL import Image

from s4kit.data.arena_files import read_rows
from s4kit.data.audio_layouts import natural
from s4kit.data.examples import Ragged, Splits, shuffled_parts
from s4kit.data.store import Store
from s4kit.nn import Schema
from s4kit.ssm.options import counting


@dataclass(frozen=True)
class Pictures:
    """Rows that are read from grey image files each time that they are needed."""

    paths: list[str]
    side: int

    def __getitem__(self, index: int, /) -> Tensor:
        try:
            with Image.open(self.paths[index]) as image:
                if image.size != (self.side, self.side):
                    raise OSError(f"its size is {image.size}, not {self.side} × {self.side}")
                return torch.tensor(np.asarray(image.convert("L"))).view(-1, 1)
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError(f"cannot read {self.paths[index]}: {error}") from error


@dataclass(frozen=True)
class Pathfinder:
    """Whether a dashed line joins two dots, split 80/10/10. A `resolution` of 128 is Path-X."""

    resolution: int = 32
    seed: int = 42  # of the split, which `train.seed` leaves alone
    path: str | None = None

    def load(self, store: Store) -> Splits:
        side = counting("resolution", self.resolution)
        folder = store.folder("pathfinder", self.path) / f"pathfinder{side}/curv_contour_length_14"
        source = f"pathfinder{side} in lra_release.gz"
        # Despite their names, the lists are text.
        lists = sorted((folder / "metadata").glob("*.npy"), key=natural)
        entries = []
        for path in lists or [folder / "metadata" / "0.npy"]:
            for where, cells in read_rows(path, None, source):
                if cells[3:4] not in (["0"], ["1"]):
                    raise ValueError(f"{where} has no label of 0 or 1 as its fourth field")
                entries.append((str(folder / cells[0] / cells[1]), int(cells[3])))
        held = len(entries) // 10
        parts = []
        for share in shuffled_parts(len(entries), [held, held], self.seed):
            pictures = Pictures([entries[index][0] for index in share.tolist()], side)
            labels = torch.tensor([label for _, label in entries], dtype=torch.long)[share]
            parts.append(Ragged(pictures, torch.full_like(labels, side * side), labels))
        schema = Schema(channels=1, length=side * side, levels=256, classes=("apart", "joined"))
        return Splits(replace(schema, mean=(127.5,), std=(127.5,), image=(side, side)), *parts)
