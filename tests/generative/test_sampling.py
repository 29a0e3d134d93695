"""`s4kit.generate` draws from the model, and from nothing else."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image
from scipy import stats
from torch.testing import assert_close

from s4kit import generate, use_backend
from s4kit.data import Stream
from s4kit.data.vocabulary import Vocabulary
from s4kit.distributions import LogisticMixtureHead
from s4kit.nn import LSTM, Attention, Schema, Stack
from s4kit.nn.exporting import export_step
from s4kit.nn.sampler import Sampler
from s4kit.tasks import sampling

from . import models
from .models import IMAGES, LEVELS

CHANCES = torch.tensor([0.1, 0.4, 0.0, 0.3, 0.2])


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [1, 4, 0, 3, 2]),
        ({"temperature": 0.5}, [1, 16, 0, 9, 4]),
        ({"temperature": 0}, [0, 1, 0, 0, 0]),
        ({"top_k": 2}, [0, 4, 0, 3, 0]),
        ({"top_k": 99}, [1, 4, 0, 3, 2]),
        ({"top_p": 0.75}, [0, 4, 0, 3, 2]),
        ({"top_p": 1e-9}, [0, 1, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4, 0, 3, 0]),
        ({"temperature": 0.5, "top_p": 0.75}, [0, 16, 0, 9, 0]),
    ],
)
def test_each_symbol_gets_its_share_of_the_draws(options, weights):
    draws = torch.linspace(2**-24, 1, 9000)[:, None]
    chosen = Sampler(**options).choose(CHANCES.log().expand(9000, 5), draws)
    shares, expected = chosen.bincount(minlength=5) / 9000, torch.tensor(weights) / sum(weights)
    assert_close(shares, expected, rtol=0, atol=3e-4)
    assert not shares[expected == 0].any()


@pytest.mark.parametrize(
    ("options", "kept"),
    [({"top_k": 2}, {1, 2, 4}), ({"top_p": 0.1}, {1, 2, 4}), ({"top_k": 1}, {1})],
)
def test_symbols_that_tie_are_kept_together(options, kept, main_backend):
    model = models.model().requires_grad_(False).to(main_backend.device)
    model.symbols.output.weight.zero_()
    model.symbols.output.bias.copy_(torch.tensor([0, 1, 1, -torch.inf, 1, 0.9, 0]))
    assert set(generate(model, 4, 20, **options).values.flatten().tolist()) == kept


def test_samples_come_as_often_as_the_model_says():
    model = models.model("sashimi", Schema(channels=1, levels=2))
    every = torch.cartesian_prod(*[torch.arange(2)] * 4)
    chances = model.log_prob(every).sum(1).double().softmax(0).detach()
    values = generate(model, 4000, 4, n_batch=1000).values
    counts = (values * torch.tensor([8, 4, 2, 1])).sum(1).bincount(minlength=16)
    assert stats.chisquare(counts, 4000 * chances).pvalue > 0.01


@pytest.mark.parametrize(("backbone", "top_k"), [("stack", 5), ("sashimi", 5), ("sashimi", None)])
def test_unequal_prompts_are_continued_as_if_alone(backbone, top_k, main_backend, monkeypatch):
    monkeypatch.setattr(sampling, "PROMPT_CHUNK", 16)
    monkeypatch.setattr(sampling, "MAX_STEPS_AT_ONCE", 7)
    model = models.model(backbone, IMAGES, conditional=True).double().to(main_backend.device)
    prompts = [torch.randint(LEVELS, (length,)) for length in (0, 11, 1, 6)]
    options = {"prompt": prompts, "label": ["b", "a"], "temperature": 0.7, "top_k": top_k}
    samples = generate(model, 6, 20, **options)
    assert torch.equal(samples.values, generate(model, 6, 20, n_batch=1, **options).values)

    labels = torch.tensor([1, 0] * 3, device=main_backend.device)
    scores = model.log_prob(samples.values.to(labels.device), labels=labels).cpu()
    for row, prompt in enumerate(prompts + prompts[:2]):
        assert torch.equal(samples.values[row, : len(prompt)], prompt)
        assert_close(samples.log_likelihood[row], scores[row, len(prompt) :].sum())


@pytest.mark.parametrize("layer", [LSTM, Attention])
def test_a_baseline_generates_too(layer):
    model = models.model(Stack(4, 1, layer)).double()
    samples = generate(model, l_sample=9, prompt=[torch.arange(3), torch.arange(0)])
    scores = model.log_prob(samples.values)
    assert_close(samples.log_likelihood, torch.stack([scores[0, 3:].sum(), scores[1].sum()]))


def test_a_state_that_grows_is_neither_exported_nor_carried():
    task, stream = models.task(Stack(4, 1, Attention)), Stream(torch.arange(6), 3, True)
    with pytest.raises(ValueError, match="export needs a state of fixed size"):
        export_step(task.model)
    with pytest.raises(ValueError, match="carry_state=true needs"):
        task(stream[stream.in_order(2)])


def test_one_prompt_is_read_under_each_label():
    model, prompt = models.model(schema=IMAGES, conditional=True).double(), torch.arange(5)
    samples = generate(model, 4, prompt=prompt)
    scores = model.log_prob(samples.values, labels=torch.tensor([0, 1, 0, 1]))
    assert_close(samples.log_likelihood, scores[:, 5:].sum(1))


@pytest.mark.parametrize(
    ("label", "names"),
    [
        (torch.tensor(0), "00"),
        (np.int64(1), "11"),
        (torch.tensor([1, 0]), "10"),
        (np.array(["1", "0"]), "10"),
        ([*torch.tensor([1, 0])], "10"),
        (range(2), "01"),
    ],
)
def test_labels_may_come_from_arrays(label, names):
    model = models.model(schema=replace(IMAGES, classes=("1", "0")), conditional=True)
    samples = generate(model, 2, 3, prompt=[4, 2], label=label)
    assert samples.labels == list(names)
    assert samples.values[:, :2].tolist() == [[4, 2]] * 2


def test_a_prompt_is_scanned_and_not_stepped(monkeypatch):
    model, steps = models.model(), []
    step = model.backbone.step
    monkeypatch.setattr(model.backbone, "step", lambda *args: steps.append(1) or step(*args))
    with use_backend("slow"):
        generate(model, 2, 503, prompt=torch.randint(LEVELS, (500,)))
    assert len(steps) == 3


def test_the_seed_alone_fixes_a_sample():
    model, before = models.model().double().train(), torch.get_rng_state()
    first = generate(model, 3, 40, seed=5).values
    assert torch.equal(generate(model, 2, 600, seed=5).values[:, :40], first[:2])
    with use_backend("slow"):
        assert torch.equal(generate(model, 3, 40, seed=5).values, first)
    assert not torch.equal(generate(model, 3, 40, seed=6).values, first)
    assert not torch.equal(first[0], first[1])
    assert model.training
    assert torch.equal(before, torch.get_rng_state())


def test_an_image_is_finished_from_its_top_and_saved_in_a_grid(tmp_path):
    schema = replace(IMAGES, levels=256, image=(60, 2), classes=())
    pixels = np.random.default_rng(0).integers(256, size=(60, 2, 3), dtype=np.uint8)
    Image.fromarray(pixels.repeat(2, 0).repeat(2, 1)).save(tmp_path / "twice.png")
    samples = generate(models.model(schema=schema), 3, prompt=tmp_path / "twice.png")
    assert np.array_equal(samples[2][:30], pixels[:30])
    assert not np.array_equal(samples[2][30:], pixels[30:])
    assert_close(samples[1:], [samples[1], samples[2]])
    (file,) = samples.save(tmp_path / "out")
    assert samples._repr_png_() == file.read_bytes()
    grid = np.asarray(Image.open(file))
    assert grid.shape == (2 * 62, 2 * 4, 3)
    assert np.array_equal(grid[63:123, 1:3], samples[2])


def test_an_image_reads_the_same_however_it_was_saved(tmp_path):
    model, file = models.model(schema=replace(IMAGES, levels=256, colours=1)), tmp_path / "a.tif"
    pixels = np.array([[0, 100, 255], [7, 8, 9]], np.uint8)
    grey = Image.fromarray(pixels)
    deep = Image.fromarray(257 * pixels.astype(np.uint16))
    for image in deep, *map(grey.convert, ("P", "LA", "RGBA", "CMYK")):
        image.save(file)
        assert generate(model, prompt=file).values[0, :3].tolist() == [0, 100, 255]
    ink = Image.fromarray(np.dstack([0 * pixels, pixels]))
    for image, cause in (ink, "transparent"), (grey.convert("F"), "floats"):
        image.save(file)
        with pytest.raises(ValueError, match=cause):
            generate(model, prompt=file)


def test_a_text_prompt_reads_the_same_however_it_was_typed(tmp_path):
    model = models.model(schema=Vocabulary.learn("\né", "character").schema(4))
    typed = "e\N{COMBINING ACUTE ACCENT}\r\n"
    (tmp_path / "prompt").write_bytes(typed.encode("utf-8-sig"))
    samples = generate(model, l_sample=3, prompt=[typed, tmp_path / "prompt"])
    assert [text[:2] for text in samples] == ["é\n"] * 2
    assert samples.prompt_lengths == [2, 2]


def test_overwriting_removes_the_earlier_samples_and_nothing_else(tmp_path):
    model = models.model()
    generate(model, 3, 2).save(tmp_path)
    (tmp_path / "sample-007.csv").write_text("mine")
    generate(model, 1, 2).save(tmp_path, overwrite=True)
    assert {file.stem for file in tmp_path.iterdir()} == {"sample-000", "sample-007", "samples"}


def test_sound_is_continued_at_the_models_rate(tmp_path):
    schema = Schema(channels=1, levels=256, start=128, sample_rate=4000, quantization="mu-law")
    tone = 0.5 * np.sin(np.arange(400) / 20)
    soundfile.write(tmp_path / "tone.flac", np.stack([tone, tone], 1), 8000)
    samples = generate(
        models.model(schema=schema), l_sample=150, prompt=tmp_path / "tone.flac", l_prefix=100
    )
    (file,) = samples.save(tmp_path / "out")
    wave, rate = soundfile.read(file)
    assert (len(wave), rate) == (150, 4000)
    assert np.abs(wave[:100] - tone[:200:2]).max() < 0.02
    (row,) = json.loads((tmp_path / "out/samples.json").read_text())
    assert row["bpd"] == pytest.approx(-row["log_likelihood"] / np.log(2) / 50)
    with pytest.raises(FileExistsError, match="overwrite"):
        samples.save(tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temperature": -1}, "temperature"),
        ({"top_p": 0}, "top_p"),
        ({"top_k": 0}, "top_k"),
        ({"n_samples": 0}, "n_samples"),
        ({"n_samples": 10**9}, "limit"),
        ({"l_sample": 10**15}, "Lower n_samples or l_sample"),
        ({"seed": -1}, "seed"),
        ({"label": "c"}, "Choose from: a, b"),
        ({"label": []}, "labels is empty"),
        ({"n_samples": 1, "label": ["a", "b"]}, "too few"),
        ({"l_prefix": 3}, "add prompt"),
        ({"prompt": torch.tensor([LEVELS])}, "integers below 7"),
        ({"prompt": torch.ones(18).long()}, "nothing is left"),
        ({"prompt": __file__}, "as an image"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        generate(models.model(schema=IMAGES, conditional=True), **options)


@pytest.mark.parametrize("options", [{}, {"head": LogisticMixtureHead}])
@pytest.mark.parametrize("output", [0, -1])
def test_a_broken_model_stops_generation(options, output, main_backend):
    model = models.model(**options).to(main_backend.device)
    model.symbols.output.bias.detach()[output] = torch.nan
    with pytest.raises(FloatingPointError, match="not finite"):
        generate(model, 1, 5)


@pytest.mark.parametrize("backbone", [models.BACKBONES["sashimi"], partial(Stack, 4, 1, LSTM)])
def test_an_exported_model_steps_like_the_model_at_any_batch_size(backbone):
    model = models.model(backbone(), IMAGES, conditional=True, cutoffs=[3], div_value=2)
    program = export_step(model)
    assert not any("s4kit" in str(node.target) for node in program.graph.nodes)
    step = program.module()
    for batch in 1, 3:
        x, labels = torch.randint(LEVELS, (batch, 14)), torch.arange(batch) % 2
        state = [part.new_zeros(batch, *part.shape[1:]) for part in program.example_inputs[0][1]]
        for symbol, expected in zip(x.T, model(x, None, labels).unbind(1), strict=True):
            logits, state = step(symbol, state, labels)
            assert_close(logits, expected)


class OwnLayer(torch.nn.GRU):
    """Its state is (1, batch, width)."""

    def __init__(self, width):
        super().__init__(width, width, batch_first=True)

    def forward(self, x, mask=None, rate=1.0):
        return self.scan(x, None)[0]

    def scan(self, x, state, mask=None, rate=1.0):
        return super().forward(x, state)

    def step(self, x, state, mask=None, rate=1.0):
        y, state = self.scan(x[:, None], state)
        return y[:, 0], state

    def initial_state(self, batch):
        return torch.zeros(1, batch, self.hidden_size)


def test_a_users_layer_may_keep_its_batch_on_any_axis():
    model = models.model(Stack(5, 2, OwnLayer))
    samples = generate(model, n_samples=3, l_sample=9, prompt=torch.tensor([1, 2, 3]))
    assert_close(samples.log_likelihood.float(), model.log_prob(samples.values)[:, 3:].sum(1))


def test_prompts_of_unequal_length_do_not_rely_on_a_users_layer_heeding_its_mask():
    model = models.model(Stack(5, 2, OwnLayer))
    samples = generate(model, l_sample=9, prompt=[torch.tensor([1]), torch.tensor([2, 3, 4, 5])])
    assert_close(samples.log_likelihood[0].float(), model.log_prob(samples.values)[0, 1:].sum())


def test_a_layer_that_cannot_stream_is_named():
    class Still(torch.nn.Identity):
        def forward(self, x, mask, rate):
            return x

    with pytest.raises(ValueError, match="Still cannot stream or generate"):
        generate(models.model(Stack(5, 1, Still)))
