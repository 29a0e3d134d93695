"""Spoken words to classify: the Free Spoken Digit Dataset and Speech Commands."""

from dataclasses import dataclass

import numpy as np
import torch
lazy from sklearn.model_selection import train_test_split

from s4kit.data.audio import Sound, read_audio
from s4kit.data.audio_layouts import audio_files, spoken_digits, spoken_words
from s4kit.data.describing import describe, split_up
from s4kit.data.examples import TEST, TRAIN, VAL, Ragged, Splits
from s4kit.data.series_files import Example
from s4kit.data.store import Store
from s4kit.ssm.options import counting

TEN_WORDS = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")


@dataclass(frozen=True)
class FSDD:
    """The waveforms, at 8 kHz. Takes 0 to 4 are the test set, and 5 and 6 validate."""

    path: str | None = None

    def load(self, store: Store) -> Splits:
        clips = [
            (split, read_audio(path, 8000, file)[0][:, None], label)
            for path, split, label, file in spoken_digits(store.folder("fsdd", self.path))
        ]
        parts = [
            Ragged.of(
                [wave for split, wave, _ in clips if split == wanted],
                torch.tensor([label for split, _, label in clips if split == wanted]),
            )
            for wanted in (TRAIN, VAL, TEST)
        ]
        return Splits(describe(parts[TRAIN], tuple(map(str, range(10))), 8000), *parts)


@dataclass(frozen=True)
class SpeechCommands:
    """Every word in the folder, split by the publisher's lists.

    Without `all_classes` it is the older benchmark: the full-length clips of ten words, split at
    random, so that a speaker may be in both training and test.
    """

    all_classes: bool = True
    sample_rate: int = 16000
    path: str | None = None

    def __post_init__(self) -> None:
        counting("sample_rate", self.sample_rate)

    def load(self, store: Store) -> Splits:
        folder = store.folder("SpeechCommands", self.path)
        if self.path is None and not folder.is_dir() and store.folder("speech_commands").is_dir():
            folder = store.folder("speech_commands")
        present = {file.parent.name for file in audio_files(folder)}
        words = sorted(word for word in present if word[0] != "_")
        if not self.all_classes:
            words = [word for word in TEN_WORDS if word in present]
        clips = [(Sound.at(one.path), one.label, one.split) for one in spoken_words(folder, words)]
        if not self.all_classes:
            clips = [clip for clip in clips if clip[0].frames == clip[0].rate]
        labels = np.array([label for _, label, _ in clips])
        splits = [split or TRAIN for *_, split in clips]
        examples = [Example(sound.path.name, sound, ()) for sound, *_ in clips]
        return split_up(
            examples,
            torch.tensor(labels),
            splits if self.all_classes else seventy_fifteen_fifteen(len(labels), labels),
            tuple(words),
            self.sample_rate,
        )


def seventy_fifteen_fifteen(count: int, strata: np.typing.NDArray[np.int64] | None) -> list[int]:
    """Each example's split, by the original's two calls of scikit-learn."""
    _, rest = train_test_split(np.arange(count), train_size=0.7, random_state=0, stratify=strata)
    strata = None if strata is None else strata[rest]
    val, test = train_test_split(rest, train_size=0.5, random_state=1, stratify=strata)
    splits = np.full(count, TRAIN)
    splits[val], splits[test] = VAL, TEST
    return list(splits)
