import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lenet
from lenet import LenetError, nn
from lenet.models import LINE_CLASSES, Retina, Swept, checkpoint
from lenet.pictures.strip import strip_of
from lenet.reading.decoding import read_strips, spelled
from lenet.reading.distortion import every_line
from lenet.reading.line_sets import Synthetic
from lenet.reading.setup import COLUMNS, suited_to_lines
from lenet.reading.strips import Lines, Strips
from lenet.reading.task import CAUTIOUS, confidence_to_accept, misspelt
from lenet.training.run import Run
from lenet.training.team import Team

CPU = Team(torch.device("cpu"))
LINES = lenet.RECIPES["lines"]


class Small(Swept):
    retina = Retina(32, 32, 0.0, 1.0)

    def __init__(self, classes="ab"):
        super().__init__(classes)
        self.c1 = torch.nn.Sequential(nn.Conv2d(1, 16, (32, 12), 4, (0, 4)), nn.ReLU())
        self.output = torch.nn.Sequential(nn.Conv2d(16, len(classes) + 1, 1), nn.Positions())


def drawn(text, rng):
    """An a is a high block, and anything else a low one."""
    paper = rng.integers(245, 256, (32, 8 + 16 * len(text)), dtype=np.uint8)
    for place, name in enumerate(text):
        left, top = 8 + 16 * place, 5 if name == "a" else 12
        paper[top:27, left : left + 4] = 0
        paper[top : top + 4, left : left + (8 if name == "a" else 4)] = 0
    return Image.fromarray(paper)


def pairs(count, letters="ab"):
    rng = np.random.default_rng(0)
    texts = (
        "".join(rng.permutation([*letters, *rng.choice([*letters], n % 3)])) for n in range(count)
    )
    return [(drawn(text, rng), text) for text in texts]


@pytest.fixture
def learn(train):
    def call(data=None, **settings):
        torch.manual_seed(0)
        usual = {"recipe": "lines", "plain": True, "batch_size": 8, "epochs": 2}
        return train(Small(), data or pairs(40), **usual | settings)

    return call


def start(data, **settings):
    return Run.start(replace(LINES, **settings), CPU, dataset=data)


def test_a_run_learns_whole_strings_and_sets_its_threshold(learn, monkeypatch):
    counting = "lenet.reading.task.confidence_to_accept"
    monkeypatch.setattr(counting, lambda confidence, _: len(confidence) / 1000)
    run = learn(pairs(200), epochs=6, lr=0.05, distortion=None, optimizer="adamw")
    first, *_, last = run.history
    assert first["train_error"] > 0.3 > last["train_error"]
    assert run.metrics["test_error"] == lenet.evaluate(run) < 0.1
    assert run.model.thresholds == {"confidence": len(run.splits.validation) / 1000}
    assert (run.metrics["accepted"], run.metrics["wrong_among_accepted"]) == (1, 0)
    assert "lines labelled with their texts" in run.notes[0]
    pictures = EventAccumulator(str(run.folder)).Reload().Tags()["images"]
    assert {"data/samples", "results/worst_mistakes", "layers/first_kernels"} <= set(pictures)


def test_a_resumed_run_is_the_same_bit_for_bit(learn, interrupt):
    whole = learn(out="whole").model
    interrupt(2)
    with pytest.raises(KeyboardInterrupt):
        learn(out="broken")
    with pytest.raises(LenetError, match="is not the data"):
        lenet.train(Small(), pairs(41), resume="broken")
    resumed = lenet.train(Small(), pairs(40), resume="broken", device="cpu").model
    assert all(map(torch.equal, whole.parameters(), resumed.parameters()))
    assert whole.thresholds == resumed.thresholds


def test_batches_are_of_similar_width_and_a_part_is_as_wide_as_its_batch():
    widths = torch.randint(16, 200, (1003,))
    lines = Lines(Strips(None, widths, widths), widths)
    batches = list(every_line(replace(LINES, batch_size=10, distortion=None), lines, 0))
    assert torch.cat([batch.indices for batch in batches]).sort().values.equal(torch.arange(1003))
    assert max(batch.labels.max() - batch.labels.min() for batch in batches) < 16
    assert sum(a.labels[0] > b.labels[0] for a, b in pairwise(batches)) > 30
    for whole in batches[::50]:
        part = Team(CPU.device, rank=1, size=2).part_of(whole)
        assert part.warps.equal(whole.warps[whole.size // 2 :])
        assert 0 <= 8 * (part.warps.shape[3] - 1) - whole.labels.max() < 32


def test_the_best_path_is_compared_with_the_text():
    paths = torch.tensor([[0, 0, 2, 1], [0, 2, 0, 2], [0, 0, 2, 2], [2] * 4, [0, 1, 0, 1], [1] * 4])
    labels = torch.tensor([[0, 1], [0, 0], [0, 0], [-1, -1], [0, 1], [0, -1]])
    wrong = misspelt(-torch.eye(3)[paths], labels)
    assert wrong.tolist() == [False, False, True, False, True, True]


def test_a_line_reads_alike_whatever_it_is_scored_with():
    rng, network = np.random.default_rng(0), Small()
    strips = [rng.integers(256, size=(32, width), dtype=np.uint8) for width in (40, 21, 40, 33)]
    lines = Lines.of([(strip, "") for strip in strips], "ab")
    for n, text in enumerate(read_strips(network, lines.pictures)):
        (alone,) = read_strips(network, lines.pictures[n : n + 1])
        assert alone[:2] == (text.spelling, pytest.approx(text.probability, rel=1e-4))


def test_eval_and_predict_give_a_field_the_same_text_and_confidence(mnist):
    network, digits = lenet.load(checkpoint.BUNDLED_LINES), mnist.test.pictures[:12, 0].numpy()
    inks = [np.hstack(three) for three in digits.reshape(4, 3, 28, 28)]
    inks.append(np.pad(inks[0][::2, ::2], 30))  # which a search would crop more closely
    fields = [Image.fromarray(255 - ink) for ink in inks]
    lines = Lines.of([(strip_of(field), "") for field in fields], network.classes)
    network.thresholds = {"confidence": 0.0}
    for field, text in zip(fields, read_strips(network, lines.pictures), strict=True):
        reading = lenet.read(field, network)
        assert reading.text == spelled(text.spelling, network.classes)
        assert reading.confidence == pytest.approx(text.probability, rel=1e-5)


def test_the_threshold_keeps_few_wrong_and_is_higher_on_few_lines():
    def lines(count):
        odds = 3 + 3 * torch.randn(count)
        return odds.sigmoid(), torch.rand(count) < (-0.7 * odds).sigmoid()

    confidence, wrong = lines(50_000)
    few, many = (
        torch.tensor([confidence_to_accept(*lines(n)) for _ in range(9)]) for n in (8, 800)
    )
    assert all(0.015 < wrong[confidence >= t].float().mean() < 0.05 for t in many)
    assert few.median() > many.max()
    assert confidence_to_accept(confidence, wrong | True) > 0.9999
    assert confidence_to_accept(*lines(0)) == CAUTIOUS


def test_without_held_out_lines_the_threshold_is_cautious(learn):
    assert learn(validation=0, epochs=1).model.thresholds == {"confidence": CAUTIOUS}


def test_the_bundled_rows_are_kept_for_the_characters_that_they_know():
    bundled, model = (
        lenet.load(checkpoint.BUNDLED_LINES),
        start(pairs(10, "7x"), init="bundled").model,
    )
    assert model.classes == (*LINE_CLASSES, "x")
    x, known = model.example(), [*range(len(LINE_CLASSES)), -1]
    torch.testing.assert_close(model.eval()(x)[..., known], bundled(x))


def test_tuning_mixes_in_lines_with_letters():
    train = start(pairs(25, "12"), init="bundled", validation=0).splits.train
    assert [LINE_CLASSES.index("?") in text for text in train.texts()] == [False] * 20 + [True] * 3


def test_a_text_too_long_for_its_line_is_reported():
    data = pairs(30)
    long = [(picture, "ab" * 30) for picture, _ in data[:10]]
    run = start(long + data[10:], validation=0)
    (left_out,) = (line for line in run.notes if line.startswith("Left out: "))
    assert f"{24 - len(run.splits.train)} training lines whose text is too long" in left_out
    assert any("too narrow for their text" in line for line in run.notes)
    with pytest.raises(LenetError, match="too long for its picture"):
        start([(picture, text + "ab" * 30) for picture, text in data])


@pytest.mark.parametrize(("size", "width"), [(3000, 90), (10**7, 90), (10**5, 2000)])
def test_tuning_takes_about_as_long_whatever_the_set(size, width):
    lines = Synthetic()
    lines.dataset = replace(lines.dataset, source="mine")
    lines.width, lines.available = width, lambda share: size * (1 - share)
    recipe = replace(LINES, **suited_to_lines(replace(LINES, init="bundled"), lines))
    columns = recipe.epochs * min(recipe.lines, lines.available(recipe.validation)) * width
    assert columns == pytest.approx(COLUMNS, rel=0.2)
    assert 0 < recipe.validation * size < 1001
    assert suited_to_lines(LINES, Synthetic()) == {}
    assert suited_to_lines(lenet.RECIPES["swept"], lines) == {}


def test_eval_takes_the_bundled_weights_or_a_run(cli, tmp_path, mnist):
    digits, labels = mnist.test.pictures[:60, 0].numpy(), mnist.test.labels[:60].tolist()
    texts = ["".join(map(str, labels[n : n + 3])) for n in range(0, 60, 3)]
    np.savez(
        tmp_path / "a.npz",
        x=255 - np.stack([*map(np.hstack, digits.reshape(20, 3, 28, 28))]),
        y=texts,
    )
    bundled = json.loads(cli("eval", "--data", tmp_path / "a.npz", "--json")[1])
    assert (bundled["test_samples"], bundled["test_error"] < 0.4) == (20, True)

    flags = ["--recipe", "lines", "--init", "bundled", "--epochs", 1, "--device", "cpu", "--plain"]
    status, out, _ = cli("train", *flags, "--data", tmp_path / "a.npz", "--out", tmp_path / "run")
    error, accepted = cli("eval", tmp_path / "run")[1].splitlines()
    assert (status, " of 4 samples" in error, accepted in out) == (0, True, True)
    assert error.split()[:3] == out.split()[:3]
