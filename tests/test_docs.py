"""The manual holds: its examples run, and what it names or links to exists.

Each page runs from top to bottom in a folder of its own, as its reader would run it.

- The `python` blocks share their names. A block after a line that ends in `NAME.py`: or
  `NAME.yaml`: is saved as that file instead.
- In `sh` blocks, `s4kit ...` and `python train.py ...` run in this process, and training is cut to
  two steps of a small model. `OUT` is the latest run's folder, and `ckpt=FILE` its best checkpoint.
  The folder starts with the files of `own_files`.
- A command in the text, or one that needs a GPU, a launcher, several runs or a download, only has
  its settings checked.
- `<!-- test: ... -->` holds what the page takes for granted: commands and Python, one to a line.
  `ROOT` there is the repository. `<!-- test: skip -->` leaves out the next block.
"""

import io
import re
import shlex
import sys
from contextlib import chdir, redirect_stdout
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generative import miniatures
from markdown_it import MarkdownIt
from PIL import Image

from s4kit.cli import main
from s4kit.ops.backends import set_backend

ROOT = Path(__file__).parents[1]
PAGES = sorted(str(p.relative_to(ROOT)) for p in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")))

COMMAND = re.compile(r"(?:^|\s)(?:s4kit|python train\.py)(?=\s|$)(.*)")
OUT_OF_REACH = re.compile(r"^(torchrun|srun) |cuda|gpu|trainer\.devices| -m |wandb\.mode=online")
SMALL_RUN = (
    *("model.d_model=8", "model.n_layers=1", "loader.batch_size=2", "trainer.max_steps=2"),
    *("trainer.val_check_interval=2", "trainer.check_val_every_n_epoch=null"),
    *("trainer.limit_val_batches=1", "trainer.limit_test_batches=1"),
)
QUIET = "download=false", "trainer.enable_progress_bar=false", "callbacks.samples=null"


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text("utf-8"))


def spans(page, *kinds):
    return [span for token in tokens(page) for span in token.children or () if span.type in kinds]


def shell_lines(block):
    return block.replace("\\\n", " ").splitlines()


def arguments_of(line):
    """What `s4kit` is given by this line, if it calls it."""
    if line.startswith("#") or not (call := COMMAND.search(line.partition(" #")[0])):
        return None
    return ["train"] * ("train.py" in call[0]) + shlex.split(call[1])


def check_settings(arguments):
    """Without data or a checkpoint."""
    command, *given = [a for a in arguments if a not in ("-m", "...")]
    if command in ("train", "eval") and not any(a.startswith("train.ckpt=") for a in given):
        if "-m" in arguments:
            given = [a.partition(",")[0] for a in given]
        given = [a for a in given if not re.fullmatch(r"\w+=[A-Z]+", a)]  # as in experiment=NAME
        if given:
            printed("train", *given, "--cfg", "job")
    elif command in ("generate", "predict", "export"):
        usage = printed(command, "--help")
        assert not [a for a in given if "=" in a and f"{a.partition('=')[0]}=" not in usage]
    else:
        assert command in printed("--help") or command == "--version"


def printed(*arguments):
    with redirect_stdout(io.StringIO()) as output:
        main(arguments)
    return output.getvalue()


class Reader:
    """Follows a page, in the working directory."""

    def __init__(self, page):
        self.page, self.names = page, {"ROOT": ROOT}
        self.folders = (Path(f"run-{index}").absolute() for index in count())

    def follow(self):
        text, skip = "", False
        for token in tokens(self.page):
            hidden = re.match(r"<!-- test:(.*)-->", token.content, re.DOTALL)
            if token.type == "inline":
                text = token.content
            elif hidden and hidden[1].strip() == "skip":
                skip = True
            elif hidden:
                for line in map(str.strip, hidden[1].splitlines()):
                    self.shell(line) if line.startswith("s4kit ") else exec(line, self.names)
            elif token.type == "fence":
                if not skip:
                    self.block(token, text)
                text, skip = "", False

    def block(self, token, text):
        if token.info != "sh" and (file := re.search(r"`([\w/-]+\.(py|yaml))`:$", text)):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(token.content, "utf-8")
        elif token.info == "python":
            source = "\n" * (token.map[0] + 1) + token.content  # an error names the page's line
            exec(compile(source, ROOT / self.page, "exec"), self.names)
        elif token.info == "sh":
            for line in shell_lines(token.content):
                self.shell(line)

    def shell(self, line):
        if not (arguments := arguments_of(line)):
            return
        print("$", line)
        arguments = [re.sub(r"ckpt=FILE$", "ckpt=OUT/checkpoints/best.ckpt", a) for a in arguments]
        if OUT_OF_REACH.search(line.partition(" #")[0]) or {"--cfg", "--help"} & {*arguments}:
            check_settings([a for a in arguments if a not in ("--cfg", "job", "--help")])
        elif arguments[0] in ("train", "eval"):
            self.train(*arguments)
        else:
            main(arguments)

    def train(self, command, *given):
        is_new = not any(a.startswith("train.ckpt=") for a in given)
        given = [a for a in given if not (is_new and a == "hydra.run.dir=OUT")]
        named = [a.partition("=")[2] for a in given if a.startswith("hydra.run.dir=")]
        folder = Path(named[0]).resolve() if named else next(self.folders)
        size = SMALL_RUN if is_new else ()
        flags = next((index for index, a in enumerate(given) if a.startswith("--")), len(given))
        ours = *size, *QUIET, f"hydra.run.dir={folder}"
        try:
            main([command, *given[:flags], *ours, *given[flags:]])
        except FileNotFoundError as error:
            if "downloads are off" not in str(error):
                raise
        if (folder / "checkpoints").exists():
            Path("OUT").unlink(missing_ok=True)
            Path("OUT").symlink_to(folder)


@pytest.fixture(scope="module")
def own_files(tmp_path_factory):
    """What the pages suppose that their reader has."""
    with chdir(folder := tmp_path_factory.mktemp("own")):
        miniatures.write_all(Path("data"))
        for take in range(12):
            miniatures.write_sound(Path(f"clips/{'ab'[take % 2]}/{take}.wav"), 900 + take)
        miniatures.write_sound(Path("new_clips/0.wav"), 900)
        miniatures.write_sound(Path("FOLDER/0.wav"), 100_000)
        miniatures.write_sound(Path("speech.flac"), 3000)
        Path("FILE").write_text(f"ROMEO: O, my\nJULIET:\n{miniatures.VERSE}" * 200)
        Image.linear_gradient("L").save("photo.png")
        days = pd.date_range("2024-01-01", periods=400, name="date")
        pd.DataFrame({"units": 10 + np.arange(400) % 7}, days).to_csv("sales.csv")
    return folder


@pytest.fixture
def own_folder(own_files, tmp_path, monkeypatch):
    monkeypatch.chdir(own_files.copy(tmp_path / "own"))
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    monkeypatch.delenv("DATA_PATH", raising=False)
    yield
    set_backend("auto")
    # Only the page's own imports go: KeOps adds its cache to the path once, and needs it to stay.
    sys.path[:] = [place for place in sys.path if not Path(place).is_relative_to(tmp_path)]
    for file in tmp_path.glob("own/*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.usefixtures("own_folder")
def test_examples_run(page):
    Reader(page).follow()
    for span in spans(page, "code_inline"):
        if span.content.startswith(("s4kit ", "python train.py ")):
            check_settings(arguments_of(span.content))


@pytest.mark.parametrize("page", PAGES)
def test_named_files_exist(page):
    code = [span.content for span in spans(page, "code_inline")]
    code = "\n".join([*code, *(token.content for token in tokens(page) if token.info == "sh")])
    paths = re.findall(r"(?<![\w/])(?:scripts|tests|examples|src|csrc|configs)/[\w/.-]*\w", code)
    experiments = re.findall(r"\bexperiment=([a-z][\w/-]*)", code)
    paths += [f"configs/experiment/{name}.yaml" for name in experiments]
    assert [path for path in paths if not any(ROOT.glob(f"{path}*"))] == []
    targets = re.findall(r"^([a-z]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"^make ([a-z]+)", code, re.MULTILINE)) <= set(targets)


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    titles = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def is_broken(link):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = [s.attrGet("href") or s.attrGet("src") for s in spans(page, "link_open", "image")]
    assert [link for link in links if "://" not in link and is_broken(link)] == []
