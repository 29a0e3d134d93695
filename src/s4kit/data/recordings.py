"""Raw audio to model: a folder of your own, the Free Spoken Digit Dataset and SC09."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor

from s4kit.data import fingerprints
from s4kit.data.audio import Quantizer, read_audio
from s4kit.data.audio_layouts import Recording, audio_files, spoken_digits, spoken_words
from s4kit.data.examples import TRAIN, Examples, Ragged, Splits, check_shares
from s4kit.data.store import Store
from s4kit.data.streams import Stream
from s4kit.nn import Schema
from s4kit.ssm.options import counting

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@dataclass(frozen=True, kw_only=True)
class _Recordings:
    """Recordings are cut into clips of up to `length`, or joined end to end for `carry_state`."""

    path: str | None = None
    length: int = 16000
    sample_rate: int | None = None  # None is the first recording's
    quantization: str = "mu-law"
    bits: int = 8
    normalize: bool = False
    carry_state: bool = False

    def __post_init__(self) -> None:
        counting("length", self.length)
        if self.sample_rate is not None:
            counting("sample_rate", self.sample_rate)
        if not 1 <= self.bits <= 16:
            raise ValueError(f"bits must be from 1 to 16, not {self.bits}")
        Quantizer(self.quantization)

    def load(self, store: Store) -> Splits:
        quantizer = Quantizer(self.quantization, 2**self.bits, self.normalize)
        rate = self.sample_rate
        splits: list[list[tuple[Tensor, int]]] = [[], [], []]
        listing = []
        for path, split, label, file in self._recordings(store):
            wave, rate = read_audio(path, rate, file)
            listing.append((path.name, len(wave)))
            for index, part in (
                enumerate(self._share_out(wave)) if split is None else [(split, wave)]
            ):
                clips = [part] if self.carry_state else part.split(self.length)
                splits[index] += [(quantizer.encode(clip), label) for clip in clips if len(clip)]
        if not splits[TRAIN]:
            raise ValueError("no recording is left to train on: add more")
        schema = Schema(
            channels=1,
            length=self.length,
            levels=quantizer.levels,
            classes=() if self.carry_state else self._classes(),
            start=quantizer.levels // 2,
            sample_rate=rate,
            quantization=self.quantization,
            normalize=self.normalize,
            fingerprint=fingerprints.of_listing(sorted(listing)),
        )
        return Splits(schema, *map(self._examples, splits))

    def _examples(self, clips: list[tuple[Tensor, int]]) -> Examples:
        codes = [code for code, _ in clips]
        if self.carry_state and codes:
            return Stream(torch.cat(codes), self.length, carry_state=True)
        labels = torch.tensor([label for _, label in clips])
        return Ragged.of([code[:, None] for code in codes], labels)

    def _recordings(self, store: Store) -> Iterable[Recording]:
        raise NotImplementedError

    def _share_out(self, wave: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _classes(self) -> tuple[str, ...]:
        return ()


@dataclass(frozen=True, kw_only=True)
class AudioFolder(_Recordings):
    """Every audio file under a folder, in natural order. The last files are held out.

    Where there are too few for that, the end of each file is held out instead.
    """

    name: str | None = None  # the folder under data_dir, in place of `path`
    val_split: float = 0.06
    test_split: float = 0.06

    def __post_init__(self) -> None:
        super().__post_init__()
        check_shares(self.val_split, self.test_split)

    @override
    def _recordings(self, store: Store) -> Iterable[Recording]:
        if self.path is None and self.name is None:
            raise ValueError("name the audio to learn from: add dataset.path=FOLDER")
        folder = store.folder(self.name or "", self.path)
        files = [folder] if folder.is_file() else audio_files(folder)
        shares = self.val_split, self.test_split
        if any(0 < share * len(files) < 1 for share in shares):
            return [Recording(file, None) for file in files]
        cuts = self._cuts(len(files))
        return [Recording(file, sum(i >= cut for cut in cuts)) for i, file in enumerate(files)]

    @override
    def _share_out(self, wave: Tensor) -> Sequence[Tensor]:
        return wave.tensor_split(self._cuts(len(wave)))

    def _cuts(self, count: int) -> list[int]:
        shares = self.val_split + self.test_split, self.test_split
        return [count - round(count * share) for share in shares]


@dataclass(frozen=True, kw_only=True)
class SpokenDigits(_Recordings):
    """The Free Spoken Digit Dataset. Takes 0 to 4 are its test set, and 5 and 6 validate."""

    @override
    def _recordings(self, store: Store) -> Iterator[Recording]:
        return spoken_digits(store.folder("fsdd", self.path))

    @override
    def _classes(self) -> tuple[str, ...]:
        return tuple(map(str, range(10)))


@dataclass(frozen=True, kw_only=True)
class SpokenWords(_Recordings):
    """Some `words` of Speech Commands, split by its two lists. The ten digits make SC09."""

    words: Sequence[str] = DIGITS

    @override
    def _recordings(self, store: Store) -> Iterator[Recording]:
        return spoken_words(store.folder("sc09", self.path), self.words)

    @override
    def _classes(self) -> tuple[str, ...]:
        return tuple(self.words)
