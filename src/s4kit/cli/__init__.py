"""The `s4kit` command. Each command's imports wait until it runs, so that help is instant."""

import sys
from collections.abc import Sequence
lazy from importlib.metadata import version

from s4kit.cli.errors import short_errors
from s4kit.cli.startup import preload
lazy from s4kit.cli.doctor import doctor as run_doctor
lazy from s4kit.cli.export import export as run_export
lazy from s4kit.cli.generate import generate as run_generate
lazy from s4kit.cli.predict import predict as run_predict
lazy from s4kit.cli.train import train as run_train

USAGE = """\
usage: s4kit COMMAND [KEY=VALUE ...]

commands:
  train     train a model, or resume from train.ckpt=FILE
  eval      evaluate train.ckpt=FILE
  predict   write labels, numbers or forecasts for input=PATH
  generate  sample images, audio or text from ckpt=FILE
  export    write the step of ckpt=FILE as a program for plain torch
  doctor    show which backends work here, and why the others don't

examples:
  s4kit train                                  scikit-learn's digits; needs no network
  s4kit train experiment=mnist layer=s4d model.d_model=64
  s4kit train -m train.seed=0,1,2              a sweep
  s4kit train --help                           every group and setting
  s4kit eval train.ckpt=FILE backend=slow
  s4kit train experiment=classify dataset.path=FOLDER
  s4kit train experiment=forecast dataset.path=FILE.csv dataset.target=COLUMN dataset.horizon=24
  s4kit predict ckpt=FILE input=PATH out=FILE.csv
  s4kit generate ckpt=FILE n_samples=4 prompt="ROMEO:" temperature=0.8 out=DIR
  s4kit export ckpt=FILE out=FILE.pt2
"""

GENERATE_USAGE = """\
usage: s4kit generate ckpt=FILE [KEY=VALUE ...]

  out=DIR            where the files go; by default samples/DATE/TIME
  n_samples=N        how many
  l_sample=N         the length of each, with its prompt
  prompt=TEXT|FILE   text, an audio file or an image to continue; repeat it for several
  prompt_file=FILE   the same, for text in a file
  l_prefix=N         use only this much of each prompt
  label=NAME         a class, for a conditional model; repeat it for several
  temperature=1      0 always takes the likeliest value
  top_k=N top_p=1    keep only the likeliest values
  seed=0 n_batch=64 backend=auto progress=true overwrite=false trust=false
"""

PREDICT_USAGE = """\
usage: s4kit predict ckpt=FILE input=PATH [KEY=VALUE ...]

  input=PATH             audio, a folder of it, or a .ts, .tsv or .npz file; a CSV to forecast
  out=predictions.csv    a plot goes beside it, as .png
  quantiles=0.1,0.5,0.9  of numbers and forecasts
  backend=auto overwrite=false trust=false

for a CSV that leaves them open:
  date=COLUMN id=COLUMN day_first=true|false decimal=point|comma blank_rows=skip|missing
"""


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    with short_errors():
        match arguments:
            case [] | ["-h" | "--help"] | ["doctor" | "export", "-h" | "--help"]:
                print(USAGE, end="")
            case ["--version"]:
                print("s4kit", version("s4kit"))
            case ["train", *rest]:
                run_train(rest)
            case ["eval", *rest]:
                run_train(["mode=eval", *rest])
            case ["predict", "-h" | "--help"]:
                print(PREDICT_USAGE, end="")
            case ["predict", *rest]:
                preload("s4kit.cli.predict")
                run_predict(rest)
            case ["generate", "-h" | "--help"]:
                print(GENERATE_USAGE, end="")
            case ["generate", *rest]:
                preload("s4kit.cli.generate")
                run_generate(rest)
            case ["export", *rest]:
                preload("s4kit.cli.export")
                run_export(rest)
            case ["doctor"]:
                preload("s4kit.cli.doctor")
                run_doctor()
            case _:
                print(f"s4kit: no such command: {' '.join(arguments)}\n\n{USAGE}", file=sys.stderr)
                raise SystemExit(2)
