"""Made-up files in each format that s4kit reads, and the plain library call that reads them.

A writer fills an empty folder with `count` items. It returns the data set and that plain call.
"""

import gzip
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr
from PIL import Image

from s4kit import data

type Written = tuple[data.DataSource, Callable[[], object]]

random = np.random.default_rng(0)
WORDS = np.array(["".join(random.choice([*"etaoinshrdlu"], 2 + n % 7)) for n in range(20_000)])


def clips(folder: Path, count: int, suffix: str = "wav", rate: int = 16000) -> Written:
    """A second each, in two classes. They are read at 16 kHz."""
    for index in range(count):
        (path := folder / f"{index % 2}/{index}.{suffix}").parent.mkdir(exist_ok=True)
        soundfile.write(path, random.uniform(-0.1, 0.1, rate), rate)

    def plain() -> object:
        waves = (soundfile.read(path, dtype="float32")[0] for path in folder.glob("*/*"))
        return [wave if rate == 16000 else soxr.resample(wave, rate, 16000) for wave in waves]

    return data.Labelled(path=str(folder), sample_rate=16000), plain


def quantized_clips(folder: Path, count: int) -> Written:
    return data.AudioFolder(path=str(folder)), clips(folder, count)[1]


def table(
    folder: Path, count: int, ids: int = 0, dates: str = "%Y-%m-%d %H:%M:%S", **marks: str
) -> Written:
    """Hourly rows of seven numbers, or of one for each of many `ids`."""
    times = pd.date_range("1990-01-13", periods=count // (ids or 1), freq="h").strftime(dates)
    frame = pd.DataFrame(random.normal(size=(count, 1 if ids else 7)).round(3)).add_prefix("x")
    frame.insert(0, "date", np.tile(times, ids or 1))
    if ids:
        frame.insert(1, "shop", np.repeat([f"shop {n}" for n in range(ids)], len(times)))
    frame.to_csv(path := folder / "table.csv", index=False, **marks)
    plain = partial(pd.read_csv, path, parse_dates=["date"], date_format=dates, **marks)
    return data.Forecasts(path=str(path), horizon=12), plain


def prices(folder: Path, count: int) -> Written:
    """A column such as $1,234.56, which pandas reads as text."""
    amounts = [f"${amount:,.2f}" for amount in random.uniform(0, 1e5, count)]
    pd.DataFrame({"t": range(count), "x": amounts}).to_csv(path := folder / "t.csv", index=False)

    def plain() -> object:
        return pd.read_csv(path)["x"].str.replace("[$,]", "", regex=True).astype(float)

    return data.Forecasts(path=str(path), horizon=12), plain


def series(folder: Path, count: int, suffix: str) -> Written:
    """Of 200 steps each, in two classes."""
    x, y = random.normal(size=(count, 200)).round(4), np.arange(count) % 2
    path = folder / f"series.{suffix}"
    if suffix == "npz":
        np.savez(path, x=x, y=y)
        return data.Labelled(path=str(path)), lambda: np.load(path)["x"].astype(np.float32)
    if suffix == "tsv":
        np.savetxt(path, np.column_stack([y, x]), "%g", "\t")
        return data.Labelled(path=str(path)), partial(np.loadtxt, path)
    header, row = "@classLabel true 0 1\n@data", ",".join(["%g"] * 200) + ":%d"
    np.savetxt(path, np.column_stack([x, y]), row, header=header, comments="")

    def plain() -> object:
        return np.loadtxt(path.read_text().replace(":", ",").splitlines()[2:], delimiter=",")

    return data.Labelled(path=str(path)), plain


def _prose(count: int) -> str:
    words = WORDS[random.zipf(1.2, count) % len(WORDS)].reshape(-1, 10).tolist()
    return "\n".join(map(" ".join, words))


def text(folder: Path, count: int, unit: str) -> Written:
    (path := folder / "text.txt").write_text(_prose(count))

    def plain() -> object:
        if unit == "word":
            return pd.factorize(np.array(path.read_text().split(), object))
        return pd.factorize(np.frombuffer(path.read_text().encode("utf-32-le"), np.uint32))

    return data.TextFile(path=str(path), unit=unit), plain


def mnist(folder: Path, count: int) -> Written:
    for split, size in ("train", count), ("t10k", count // 6):
        images = random.integers(256, size=(size, 28, 28)) * (random.random((size, 28, 28)) < 0.2)
        for name, values in ("images-idx3", images), ("labels-idx1", np.arange(size) % 10):
            header = struct.pack(f">{values.ndim + 1}I", 0x800 + values.ndim, *values.shape)
            content = gzip.compress(header + values.astype(np.uint8).tobytes(), 1)
            (folder / f"{split}-{name}-ubyte.gz").write_bytes(content)

    def plain() -> object:
        return [gzip.decompress(path.read_bytes()) for path in folder.iterdir()]

    return data.MNIST(path=str(folder)), plain


def cifar(folder: Path, count: int) -> Written:
    (batches := folder / "cifar-10-batches-bin").mkdir()
    for name in data.cifar.BATCHES:
        records = random.integers(10, size=(count // 6, data.cifar.RECORD), dtype=np.uint8)
        records.tofile(batches / f"{name}.bin")

    def plain() -> object:
        records = np.concatenate([np.fromfile(path, np.uint8) for path in batches.iterdir()])
        return records.reshape(-1, data.cifar.RECORD)[:, 1:].reshape(-1, 3, 1024).mT.copy()

    return data.CIFAR(path=str(folder)), plain


def listops(folder: Path, count: int) -> Written:
    row = "( ( [MAX 2 ) " + "( ( ( ( [SM 4 ) 7 ) 1 ) ] ) " * 200 + "] )\t2\n"
    for split in "train", "val", "test":
        (folder / f"basic_{split}.tsv").write_text("Source\tTarget\n" + row * (count // 3))

    def plain() -> object:
        return [pd.read_csv(path, sep="\t") for path in folder.iterdir()]

    return data.ListOps(path=str(folder)), plain


def imdb(folder: Path, count: int) -> Written:
    for index in range(count):
        place = folder / ("train", "test")[index % 2] / ("neg", "pos")[index // 2 % 2]
        place.mkdir(parents=True, exist_ok=True)
        (place / f"{index}_1.txt").write_text(_prose(230))
    return data.IMDB(path=str(folder)), lambda: [p.read_text() for p in folder.rglob("*.txt")]


def aan(folder: Path, count: int) -> Written:
    papers = np.array([_prose(2000).replace("\n", " ") for _ in range(count // 10)], object)
    for split in "train", "eval", "test":
        pairs = random.choice(papers, (count // 3, 2))
        rows = (f"1.0\ta\tb\t{one}\t{other}\n" for one, other in pairs)
        (folder / f"new_aan_pairs.{split}.tsv").write_text("".join(rows))

    def plain() -> object:
        return [pd.read_csv(path, sep="\t", header=None) for path in folder.iterdir()]

    return data.AAN(path=str(folder)), plain


def pathfinder(folder: Path, count: int) -> Written:
    root = folder / "pathfinder32/curv_contour_length_14"
    for name in "metadata", "imgs":
        (root / name).mkdir(parents=True)
    for index in range(count):
        Image.fromarray(random.random((32, 32)) < 0.1).convert("L").save(root / f"imgs/{index}.png")
    rows = (f"imgs {index}.png {index} {index % 2}\n" for index in range(count))
    (root / "metadata/0.npy").write_text("".join(rows))

    def plain() -> object:
        return [np.asarray(Image.open(path)) for path in (root / "imgs").iterdir()]

    return data.Pathfinder(path=str(folder)), plain
