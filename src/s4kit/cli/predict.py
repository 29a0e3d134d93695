"""`s4kit predict`: a checkpoint's labels, numbers or forecasts for new files."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from torch import nn

from s4kit.cli.options import parse_options
from s4kit.data.panel import Spelling
from s4kit.nn import Forecaster, Regressor, SequenceModel
from s4kit.ops.backends import use_backend
from s4kit.tasks.outlook import forecast
from s4kit.tasks.prediction import Predictions, classify, regress
from s4kit.tasks.sheets import as_csv
from s4kit.training.checkpoints import load
from s4kit.training.devices import accelerator_for, working_backend
from s4kit.training.files import replacing

SPELLING = [each.name for each in fields(Spelling)]
SYNONYMS = {"dataset.path": "input", "output": "out"} | {f"dataset.{key}": key for key in SPELLING}


@dataclass
class Options:
    ckpt: str = ""
    input: str = ""
    out: str = "predictions.csv"
    quantiles: str = "0.1,0.5,0.9"
    date: str = ""
    id: str = ""
    day_first: bool | None = None
    decimal: str = ""
    blank_rows: str = ""
    backend: str = "auto"
    overwrite: bool = False
    trust: bool = False


def predict(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments, SYNONYMS)
    if not options.input:
        raise ValueError("name what to predict for: add input=PATH")
    source, out = Path(options.input).expanduser(), Path(options.out).expanduser()
    if out.suffix.lower() != ".csv":
        raise ValueError(f"predictions are written as CSV: out={out} must end in .csv")
    if out.resolve() == source.resolve():
        raise ValueError(f"out={out} is the input itself. Choose another.")
    picture = out.with_suffix(".png")
    for path in out, picture:
        if path.exists() and not options.overwrite:
            raise FileExistsError(f"{path} exists. Choose another out, or set overwrite=true.")
    with use_backend(options.backend):
        device = accelerator_for(options.backend)
        working_backend(device)
        model = load(Path(options.ckpt).expanduser(), trust=options.trust).to(device)
        rows, figure = _predictions(model, source, options)
    drawing = io.BytesIO()
    figure.savefig(drawing, format="png", dpi=110)
    for path, content in (out, as_csv(rows)), (picture, drawing.getvalue()):
        with replacing(path) as file:
            file.write(content)
    print(f"Saved the predictions in {out}, and a plot in {picture}")


def _predictions(model: nn.Module, source: Path, options: Options) -> Predictions:
    shares = _shares(options.quantiles)
    match model:
        case Forecaster():
            return forecast(model, source, shares, _spelling(options))
        case Regressor():
            return regress(model, source, shares)
        case SequenceModel() if model.schema.classes:
            return classify(model, source)
    raise ValueError(f"{options.ckpt} holds a generative model: use s4kit generate")


def _spelling(options: Options) -> Spelling:
    given = {key: value for key in SPELLING if (value := getattr(options, key)) != ""}
    if options.id.startswith("["):
        given["id"] = [name.strip(" '\"") for name in options.id.strip("[]").split(",")]
    return Spelling(**given)


def _shares(text: str) -> list[float]:
    words = re.split(r"[\s,]+", text.strip("[] "))
    if not all(re.fullmatch(r"0?\.\d*[1-9]\d*", word) for word in words):
        raise ValueError(f"quantiles must lie between 0 and 1, as in 0.1,0.9, not {text!r}")
    return sorted(set(map(float, words)))
