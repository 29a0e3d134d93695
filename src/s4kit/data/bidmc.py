"""BIDMC: a vital sign from 32 seconds of PPG and ECG, as the Monash regression archive has it."""

from dataclasses import dataclass, replace

from s4kit.data.describing import split_up
from s4kit.data.examples import TEST, TRAIN, VAL, Splits
from s4kit.data.labelled import numeric_targets
from s4kit.data.series_files import read_ts
from s4kit.data.speech import seventy_fifteen_fifteen
from s4kit.data.store import Store
from s4kit.ssm.options import choose


@dataclass(frozen=True)
class BIDMC:
    """`reshuffle` pools the publisher's two files and splits them anew, as the S4 papers do.

    Overlapping windows of one patient then fall on both sides. Without it, the test file is the
    test split, and the last seventh of the training file validates.
    """

    target: str = "RR"
    reshuffle: bool = True
    path: str | None = None

    def __post_init__(self) -> None:
        choose("target", self.target, ("RR", "HR", "SpO2"))

    def load(self, store: Store) -> Splits:
        folder = store.folder(f"bidmc/{self.target}", self.path)
        files = (folder / f"BIDMC32{self.target}_{part}.ts" for part in ("TRAIN", "TEST"))
        train, test = (list(read_ts(file)) for file in files)
        examples, held = train + test, len(train) // 7
        splits = [TRAIN] * (len(train) - held) + [VAL] * held + [TEST] * len(test)
        if self.reshuffle:
            splits = seventy_fifteen_fifteen(len(examples), None)
        found = split_up(examples, numeric_targets(folder, examples), splits, ())
        return replace(found, schema=replace(found.schema, target_names=(self.target,)))
