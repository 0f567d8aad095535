"""One preprocessing for a run: fitted on its training split, and applied by every command."""

import io
import json
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import ConcatDataset, Subset, TensorDataset

import lenet
from lenet import LenetError
from lenet.data.dataset import Samples
from lenet.data.measures import compared
from lenet.data.preprocessing import prepared_one_by_one, prepared_picture
from lenet.export import metadata
from lenet.models import LeNet5, Retina
from lenet.models.wrapper import unwrapped, wrapped
from lenet.reading.reader import read_samples
from lenet.training.evaluation import evaluation_set
from lenet.training.recipes import default
from lenet.training.run import Run
from lenet.training.team import Team

pytestmark = pytest.mark.usefixtures("no_pictures")

COUNT, TRAIN = 36, 30


def start(data, model=None, out=None, **changes):
    recipe = replace(default, **{"epochs": 1, "validation": 0, "distortion": None, **changes})
    return Run.start(recipe, Team(torch.device("cpu")), out, True, data, model)


def linear(outputs=3):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(outputs))


def shown(run):
    """The network's inputs for the training samples."""
    return run.inputs(torch.arange(len(run.splits.train)))


@pytest.fixture(scope="module")
def ink(mnist):
    """Three kinds of digit from 0 to 1, and their labels."""
    some = mnist.test[mnist.test.labels < 3][:COUNT]
    return some.pictures[:, 0].numpy() / 255, some.labels.numpy()


def save(folder, pictures, labels, as_files=False):
    """The first TRAIN samples are for training."""
    if not as_files:
        arrays = pictures[:TRAIN], labels[:TRAIN], pictures[TRAIN:], labels[TRAIN:]
        names = "x_train", "y_train", "x_test", "y_test"
        np.savez(folder / "a.npz", **dict(zip(names, arrays, strict=True)))
        return folder / "a.npz"
    for n, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        home = folder / "set" / ("train" if n < TRAIN else "test") / str(label)
        home.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(home / f"{n:02}.png")
    return folder / "set"


def as_bytes(values):
    return np.rint(values).astype(np.uint8)


def scattered(x):
    return [
        as_bytes(255 - 255 * np.pad(p, [(n % 7 * 5, 9), (n % 5 * 9, 30)])) for n, p in enumerate(x)
    ]


def on_pages(x, places):
    """Each at its (row, column) on a page of 58x58."""
    pairs = zip(x, places, strict=True)
    return as_bytes(255 * np.stack([np.roll(np.pad(p, (0, 30)), at, (0, 1)) for p, at in pairs]))


def each(values, y):
    return np.array(values)[y][:, None, None]


ANYWHERE = [(n * 7 % 30, n * 11 % 30) for n in range(COUNT)]
IS_TEST = (np.arange(COUNT) >= TRAIN)[:, None, None]
KINDS = {
    "as in MNIST": lambda x, y: as_bytes(255 * x),
    "shifted in testing": lambda x, y: as_bytes(255 * np.where(IS_TEST, np.roll(x, 4, 2), x)),
    "inverted in testing": lambda x, y: as_bytes(255 * np.where(IS_TEST, 1 - x, x)),
    "two papers": lambda x, y: as_bytes(np.where(IS_TEST, 251, 248) - 60 * x),
    "darkness": lambda x, y: as_bytes(200 - x * each([40, 110, 180], y)),
    "a blank class": lambda x, y: as_bytes(245 - x * each([0, 220, 220], y)),
    "sixteen bits": lambda x, y: (each([1000, 2000, 3000], y) + 90 * x).astype(np.uint16),
    "floats": lambda x, y: 1.2 * x - 0.4,
    "colour": lambda x, y: as_bytes(np.stack([90 + 99 * x, 200 - x * each([0, 70, 140], y), x], 3)),
    "scattered": lambda x, y: scattered(x),
}


@pytest.mark.parametrize(
    ("kind", "as_files", "is_own"),
    [
        ("as in MNIST", True, False),
        ("shifted in testing", False, False),
        ("inverted in testing", False, True),
        ("two papers", True, True),
        ("darkness", False, True),
        ("a blank class", True, False),
        ("sixteen bits", True, False),
        ("floats", False, False),
        ("colour", True, True),
        ("scattered", True, False),
    ],
)
def test_every_command_gives_the_runs_own_answer(tmp_path, ink, kind, as_files, is_own):
    from lenet.explorer.app import create_app
    from lenet.explorer.subject import open_subject
    from lenet.reading.tables import read_table

    folder, (x, y) = tmp_path, ink
    pictures = KINDS[kind](x, y)
    data = save(folder, pictures, y, as_files)
    own = nn.Sequential(nn.LazyConv2d(2, 5), nn.Flatten(), nn.LazyLinear(3)) if is_own else None
    run = start(data, own, folder / "run")
    run.train(quiet=True)
    network = wrapped(lenet.load(run.folder))
    order = np.argsort(y[TRAIN:], kind="stable") if as_files else np.arange(COUNT - TRAIN)
    tests = [pictures[TRAIN + n] for n in order]
    everything = lenet.open_dataset(data).test
    expected = network.penalties(network(lenet.present(run.splits.test.pictures, network.retina)))
    new = [n for n in range(len(tests)) if kind != "a blank class" or everything.labels[n]]

    def check(readings):
        best = [readings[n].characters[0].candidates[0] for n in new]
        assert [name for name, _ in best] == list(map(str, expected.argmin(1).tolist()))
        assert [penalty for _, penalty in best] == pytest.approx(
            expected.amin(1).tolist(), abs=1e-3
        )
        assert not any(r.reason == "no ink" or r.text == "" for r in readings)

    assert torch.equal(evaluation_set(network).samples.pictures, run.splits.test.pictures)
    check([lenet.read(picture, network) for picture in tests])
    if as_files:
        files = sorted((data / "test").glob("*/*.png"))
        check([lenet.read(file, network) for file in files])
        client = create_app(open_subject(run.folder)).test_client()
        answer = client.post("/api/picture?target=0", data=files[-1].read_bytes()).data
        page = json.loads(answer[4 : 4 + int.from_bytes(answer[:4], "little")])
        assert page["ranking"] == expected[-1].argsort().tolist()
    else:
        others = np.stack([*tests, tests[0] * 0, 255 - tests[0], 0.001 * tests[0]])
        np.save(folder / "rows.npy", others)  # beside rows of other tones and another type
        (rows,) = read_table(folder / "rows.npy", None, network, False, None)
        check([reading for reading, _ in rows.readings][: len(tests)])

    about = json.loads(metadata(network)["retina"])
    if not about["find_ink"] and kind != "scattered":
        levels, padding = (about["background"], about["ink"]), tuple(about["padding"])
        retina = Retina(about["plane"], about["box"], *levels, about["channels"], padding=padding)
        scores = network(lenet.present(everything.pictures[new], retina))
        torch.testing.assert_close(network.penalties(scores), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("kind", ["darkness", "two papers", "sixteen bits", "floats"])
def test_our_networks_get_one_affine_map_with_the_paper_as_background(tmp_path, ink, kind):
    pictures = KINDS[kind](*ink)
    run = start(save(tmp_path, pictures, ink[1]), pictures="whole")
    retina, given = run.network.retina, torch.tensor(pictures[:TRAIN, None].astype(float))
    assert torch.equal(run.splits.train.pictures.double(), given)
    x = lenet.present(given, replace(retina, plane=28, box=28))
    assert abs(np.corrcoef(x.flatten(), given.flatten())[0, 1]) == pytest.approx(1)
    assert x.aminmax() == pytest.approx((-0.1, 1.175), abs=0.1)
    assert kind == "sixteen bits" or float(x.median()) == pytest.approx(-0.1)
    assert sum(note.startswith("Preprocessing: whole") for note in run.notes) == 1


def test_a_hot_pixel_changes_no_other_value(ink):
    x, y = torch.tensor(ink[0][:, None] * 3 - 0.4).float(), torch.tensor(ink[1])
    x[:, 0, 5, 5] = 5000
    run = start(TensorDataset(x, y), linear())
    assert all((x == picture).all((1, 2, 3)).any() for picture in shown(run))
    assert start(TensorDataset(x, y)).network.retina.levels == pytest.approx((-0.4, 2.6), abs=0.02)


def test_an_own_module_gets_bytes_over_255_and_the_paper_as_padding(tmp_path, ink):
    pictures = KINDS["two papers"](*ink)
    model = nn.Sequential(nn.Flatten(), nn.Linear(32 * 32, 3))
    x = shown(start(save(tmp_path, pictures, ink[1]), model))[:, 0]
    expected = np.pad(pictures[:TRAIN], [(0, 0), (2, 2), (2, 2)], constant_values=248) / 255
    assert np.allclose(x, expected, atol=1e-6)


def test_a_mask_of_0_and_1_is_not_divided_by_255(tmp_path, ink):
    masks = as_bytes(ink[0])
    run = start(save(tmp_path, masks, ink[1]), linear(), pictures="whole")
    assert np.array_equal(shown(run)[:, 0], masks[:TRAIN])
    forms = masks[0], masks[0] * 1.0, masks[0] * 255
    assert len({lenet.read(x, run.network).characters[0].candidates for x in forms}) == 1


def test_a_module_that_trains_again_keeps_its_values(tmp_path, ink):
    pictures, model = KINDS["sixteen bits"](*ink), linear()
    first = start(save(tmp_path, pictures, ink[1]), model)
    assert np.allclose(shown(first)[:, 0], pictures[:TRAIN] / 4095)
    again = start(save(tmp_path, pictures // 2, ink[1]), first.model)
    assert np.allclose(shown(again)[:, 0], pictures[:TRAIN] // 2 / 4095)


@pytest.mark.parametrize("result", [lambda y: (y, y), lambda y: {"scores": y}, lambda y: [y]])
def test_a_forward_that_returns_more_is_told_to_return_the_scores(mnist, result):
    model = linear(10)
    model.register_forward_hook(lambda module, x, y: result(y))
    with pytest.raises(LenetError, match=r"returns a (tuple|dict|list); return only the scores"):
        start(replace(mnist, train=mnist.test[:50]), model)


class Ending(nn.Module):
    """Takes pictures of 32x32 only, which is not the first size to be tried."""

    def __init__(self, end):
        super().__init__()
        self.linear, self.end = nn.Linear(32 * 32, 10), end

    def forward(self, x):
        return self.end(self.linear(x.flatten(1)))


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        (lambda y: y + torch.ones(10, device="meta"), "RuntimeError: .*device"),
        (lambda y: y @ torch.eye(10).double(), "RuntimeError: .*dtype"),
        (lambda y: y @ torch.eye(7), r"RuntimeError: .*\(2x10 and 7x7\)"),
        (lambda y: {}["scores"], "KeyError"),
        (lambda y: y.logits, "AttributeError"),
    ],
)
def test_an_error_in_forward_is_not_blamed_on_the_pictures(digits, end, cause):
    line = end.__code__.co_firstlineno
    with pytest.raises(LenetError, match=f"^Ending raised {cause}.*mend line {line} of test_pre"):
        start(TensorDataset(digits.pictures, digits.labels), Ending(end))


@pytest.mark.parametrize(
    "layers",
    [
        [nn.Flatten(), nn.Linear(100, 10)],
        [nn.Conv2d(1, 1, 40), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1, 10)],
        [nn.Conv2d(2, 10, 28), nn.Flatten()],
        [nn.Flatten(0), nn.Unflatten(0, (-1, 16)), nn.Linear(16, 10)],
    ],
)
def test_a_mismatch_of_sizes_is_called_that(digits, layers):
    with pytest.raises(LenetError, match=r"cannot take pictures of \(1, 28, 28\).*retina"):
        start(TensorDataset(digits.pictures, digits.labels), nn.Sequential(*layers))


def test_the_labels_show_whether_finding_the_ink_helps(ink):
    x, y = ink

    def comparison(pictures):
        return compared(Samples(torch.tensor(np.stack(pictures))[:, None], torch.tensor(y)))

    assert comparison(on_pages(x, ANYWHERE)).ink_helps
    assert comparison(on_pages(x[y * 0], [(0, 14 * label) for label in y])).ink_harms
    assert comparison(as_bytes(255 * x)) == (False, False, True)


def test_ink_is_found_in_files_alone_unless_the_user_overrules(tmp_path, ink):
    x, y = ink
    files, arrays = (save(tmp_path, on_pages(x, ANYWHERE), y, kind) for kind in (True, False))

    def side(data, model=None, **changes):
        return start(data, model, **changes).splits.train.pictures.shape[-1]

    assert [side(files), side(files, pictures="whole"), side(files, linear())] == [28, 58, 58]
    assert [side(arrays), side(arrays, pictures="characters")] == [58, 28]


def test_weights_that_learnt_characters_get_the_ink_unless_it_harms(tmp_path, ink):
    x, y = ink
    for keeps, places in (("nothing", [(0, 0)] * COUNT), ("size", [(0, 14 * c) for c in y])):
        (tmp_path / keeps).mkdir()
        data = save(tmp_path / keeps, on_pages(x[y * 0], places), y, as_files=True)
        assert start(data, init="bundled").network.retina.keeps == keeps


FOREIGN = {
    "tones": lambda x: as_bytes(210 - 0.6 * x),
    "scale": lambda x: x / 127.5 - 1,
    "centred": lambda x: np.pad(255 - x, [(0, 0), (3, 30), (20, 1)], constant_values=255),
}


@pytest.mark.parametrize("word", FOREIGN)
def test_a_network_of_characters_adapts_other_pictures_and_says_so(mnist, word):
    some = mnist.test[:10]
    pictures = torch.tensor(FOREIGN[word](some.pictures[:, 0].numpy()))[:, None]
    readings = read_samples(Samples(pictures, some.labels))
    assert "".join(reading.text for reading in readings) == "7210414959"
    assert all(word in reading.as_dict()["adapted"][0] for reading in readings)
    assert not any(reading.adapted for reading in read_samples(some))


@pytest.mark.parametrize("kind", [torch.uint8, torch.float32])
@pytest.mark.parametrize("side", [28, 18])
def test_a_picture_is_adapted_alike_whatever_stands_beside_it(mnist, kind, side):
    network, x = lenet.load(), mnist.test.pictures[:2, :, -side:, :side].to(kind)
    grain = (200 + torch.randint(3, x.shape)).to(kind)
    forms = [x, 255 - x, 200 - x // 2, x / 255, grain, torch.randint(256, x.shape)]
    samples = Samples(torch.cat([form.to(kind) for form in forms]), torch.zeros(12))
    together, changes = prepared_one_by_one(samples, network)
    for n in range(12):
        alone, own = prepared_one_by_one(samples[n : n + 1], network)
        assert (alone.pictures[0].equal(together.pictures[n]), own) == (True, [changes[n]])
    assert together.pictures[0].equal(together.pictures[2])
    assert kind != torch.uint8 or together.pictures[8].max() < 3


def test_a_network_that_learnt_dark_ink_is_shown_a_drawing_in_its_own_tones(tmp_path, ink):
    network = start(save(tmp_path, KINDS["two papers"](*ink), ink[1]), linear()).network
    Image.fromarray(255 - scattered(ink[0])[3]).save(file := io.BytesIO(), "PNG")
    (character,) = lenet.read(file.getvalue(), network).characters
    assert (character.seen[0, 0], character.seen.min()) == (248, 188)


@pytest.mark.parametrize("unit", [1, 255])
def test_bytes_and_floats_from_0_to_1_stand_for_each_other(tmp_path, ink, unit):
    pictures = KINDS["darkness"](*ink)
    forms = {1: pictures, 255: pictures / 255}
    network = start(save(tmp_path, forms[unit], ink[1]), linear(), pictures="whole").network
    found = [lenet.read(form[0], network).characters[0].candidates[0][1] for form in forms.values()]
    assert found[0] == pytest.approx(found[1], abs=1e-5)


TRANSFORMS = {
    "standardised": lambda x: (x / 255 - 0.6) / 0.2,
    "from -1 to 1": lambda x: x / 127.5 - 1,
    "less the mean": lambda x: x - 150.0,
    "from 0 to 16": lambda x: x / 16,
    "sixteen bits": lambda x: x.astype(np.uint16) * 200,
}


def penalty(picture, model):
    return lenet.read(picture, model).characters[0].candidates[0][1]


@pytest.mark.parametrize(
    ("kind", "make"),
    [*((kind, linear) for kind in TRANSFORMS), ("standardised", lambda: LeNet5(3))],
)
def test_bytes_are_not_stretched_over_a_range_of_unknown_origin(tmp_path, ink, kind, make):
    pictures, transform = KINDS["darkness"](*ink), TRANSFORMS[kind]
    run = start(save(tmp_path, transform(pictures), ink[1]), make(), pictures="whole")
    run.network.provenance = run.data.provenance
    model, files = unwrapped(run.network), save(tmp_path, pictures, ink[1], as_files=True)
    for use in (
        lambda: lenet.read(next(files.rglob("*.png")), model),
        lambda: lenet.evaluate(model, files),
        lambda: start(files, model),
    ):
        with pytest.raises(LenetError, match="how bytes became those is unknown"):
            use()
    assert not lenet.read(transform(pictures[0]), model).adapted


def test_a_modules_retina_says_what_bytes_become(tmp_path, ink):
    pictures, transform = KINDS["darkness"](*ink), TRANSFORMS["standardised"]
    run = start(save(tmp_path, transform(pictures), ink[1]), linear(), pictures="whole")
    model = run.model
    model.retina = Retina(28, 28)
    with pytest.raises(LenetError, match="unknown"):
        lenet.read(pictures[0], model)
    model.lenet_record["provenance"] = run.data.provenance
    with pytest.raises(LenetError, match="unknown"):
        start(save(tmp_path, pictures, ink[1]), model)
    model.retina = Retina(28, 28, background=transform(0), ink=transform(255))
    expected = penalty(transform(pictures[0]), model)
    assert penalty(pictures[0], model) == pytest.approx(expected, abs=1e-4)


def test_characters_get_the_training_paper_and_ink_whatever_the_transform(tmp_path, ink):
    pictures, transform = KINDS["two papers"](*ink)[:TRAIN], TRANSFORMS["standardised"]
    network = start(list(zip(transform(pictures), ink[1], strict=False)), linear()).network
    found, changes = prepared_picture(pictures[:1], network)
    assert np.allclose(found[0], transform(pictures[0]), atol=0.02)
    assert "tones" in changes[0]


def test_weights_that_learnt_floats_from_0_to_1_go_on_with_bytes(tmp_path, ink):
    pictures = KINDS["darkness"](*ink)
    first = start(save(tmp_path, pictures / 255, ink[1]), pictures="whole")
    first.network.provenance, retina = first.data.provenance, first.network.retina
    again = start(save(tmp_path, pictures // 2, ink[1]), first.model, pictures="whole")
    assert again.network.retina.value(51) == pytest.approx(retina.value(0.2))


class Brightest(nn.Module):
    """Its answer is the place of the first row's brightest pixel."""

    def forward(self, x):
        self.given = x if len(x) > 2 else getattr(self, "given", x)
        return x[:, 0, 0]


def test_a_module_from_elsewhere_is_adapted_in_no_way(tmp_path):
    pictures, model = 200 + 50 * np.eye(12, dtype=np.uint8)[:, None].repeat(12, 1), Brightest()
    np.savez(tmp_path / "a.npz", x_test=pictures[:9], y_test=range(9))
    assert lenet.evaluate(model, tmp_path / "a.npz") == 0
    assert float(model.given.min()) == pytest.approx(200 / 255)
    assert lenet.evaluate(model, TensorDataset(torch.tensor(pictures * 7.0), torch.arange(12))) == 0
    assert (model.given.min(), hasattr(model, "lenet_record")) == (1400, False)
    with pytest.raises(LenetError, match=r"cannot take pictures of \(1, 12, 12\).*retina"):
        lenet.evaluate(nn.Sequential(nn.Flatten(), nn.Linear(784, 9)), tmp_path / "a.npz")
    lenet.evaluate(model, TensorDataset(torch.tensor(pictures).int() * 7, torch.arange(12)))
    assert model.given.min() == 1400
    lenet.evaluate(nn.Sequential(nn.Flatten(), nn.Linear(3 * 144, 9)), tmp_path / "a.npz")
    ours = LeNet5(9)
    lenet.evaluate(ours, tmp_path / "a.npz")
    assert (ours.retina, ours.extent) == (Retina(), 20 / 28)


def test_an_order_of_classes_that_could_be_either_is_asked_for(tmp_path):
    names = sorted(map(str, range(12)))
    for name, picture in zip(names, 255 * np.eye(12, dtype=np.uint8), strict=True):
        (tmp_path / name).mkdir()
        Image.fromarray(picture[None].repeat(12, 0)).save(tmp_path / name / "a.png")
    with pytest.raises(LenetError, match=r"output 2 .* '2', or '10'.*classes="):
        lenet.evaluate(Brightest(), tmp_path)
    assert lenet.evaluate(Brightest(), tmp_path, classes=names) == 0
    assert lenet.evaluate(Brightest(), tmp_path, classes=range(12)) == pytest.approx(10 / 12)


NOISES = {
    "torch": lambda: float(torch.rand(())),
    "numpy": lambda: np.random.rand(),
    "python": lambda: random.random(),
    "its own": np.random.default_rng(0).random,
}


class Noisy(torch.utils.data.Dataset):
    """Each picture holds its sample's number, plus a random fraction."""

    def __init__(self, noise):
        self.noise = noise

    def __len__(self):
        return 30

    def __getitem__(self, n):
        return torch.full((1, 4, 4), n + self.noise() / 2), n * n % 7 % 3


def trained_on(data, out, epochs=3, **others):
    torch.manual_seed(0)
    model, batches = nn.Sequential(nn.Flatten(), nn.Linear(16, 3)), []

    class Watch:
        def after_step(self, run):
            batches.append(run.inputs(run.batch.indices, None)[:, 0, 0, 0].sort().values)
            if len(run.history) == others.get("interrupt"):
                raise KeyboardInterrupt

    fresh = {"out": out, "epochs": epochs, "distortion": None, "validation": 0, "plain": True}
    how = {"resume": out} if others.get("resume") else fresh
    return lenet.train(model, data, device="cpu", quiet=True, callbacks=[Watch()], **how), batches


@pytest.mark.parametrize("noise", NOISES)
def test_a_random_transform_is_drawn_anew_and_the_held_out_stay_held_out(tmp_path, noise):
    data = Noisy(NOISES[noise])
    run, (first, second, third) = trained_on(data, tmp_path)
    assert first.floor().tolist() == second.floor().tolist() == third.floor().tolist()
    assert ((first != second) & (second != third)).all()
    held = set(range(30)) - set(first.floor().tolist())
    for again in (data, Noisy(lambda: 0.0)):
        scored = evaluation_set(run.network, again).samples.pictures[:, 0, 0, 0]
        assert set(scored.floor().tolist()) == held
        some = evaluation_set(run.network, Subset(again, range(20))).samples.pictures[:, 0, 0, 0]
        assert set(some.floor().tolist()) == held & set(range(20))


def scored(run, data):
    run.network.provenance = run.data.provenance
    return set(evaluation_set(run.network, data).samples.pictures[:, 0, 0, 0].floor().tolist())


def test_samples_stay_known_within_another_dataset():
    data, clean = Noisy(NOISES["torch"]), Noisy(lambda: 0.0)
    for part in (Subset(data, range(5, 30)), ConcatDataset([Subset(data, range(9)), data])):
        run = start(part, linear())
        learnt = set(run.splits.train.pictures[:, 0, 0, 0].floor().tolist())
        assert scored(run, data) == set(range(30)) - learnt
        assert not isinstance(part, Subset) or scored(run, clean) == set(range(30)) - learnt


def test_another_dataset_of_the_same_length_is_new():
    run = start(Noisy(NOISES["torch"]), linear())
    other = [(torch.full((1, 4, 4), n + 30.0), n % 3) for n in range(30)]
    assert len(scored(run, other)) == 30


def test_a_sample_that_comes_twice_is_drawn_twice(tmp_path):
    data = Noisy(NOISES["torch"])
    _, (batch,) = trained_on(ConcatDataset([data, data]), tmp_path, epochs=1)
    assert len(batch.unique()) == len(batch) > len(batch.floor().unique())


def test_a_run_on_a_random_transform_resumes_to_the_same_bits(tmp_path):
    data, state = Noisy(NOISES["numpy"]), np.random.get_state()[1:3]
    whole, _ = trained_on(data, tmp_path / "whole")
    assert repr(np.random.get_state()[1:3]) == repr(state)
    with pytest.raises(KeyboardInterrupt):
        trained_on(data, tmp_path / "broken", interrupt=1)
    resumed, _ = trained_on(data, tmp_path / "broken", resume=True)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_a_deterministic_dataset_is_read_once():
    assert start(Noisy(lambda: 0.0), linear()).data.redraw is None


def test_lines_with_a_random_transform_are_drawn_anew(ink):
    class Lines(Noisy):
        def __getitem__(self, n):
            return np.pad(np.hstack(ink[0][n : n + 2]), (0, int(20 * self.noise()))), f"{n:02}"

    recipe = replace(lenet.RECIPES["lines"], validation=0)
    run = Run.start(recipe, Team(torch.device("cpu")), dataset=Lines(NOISES["torch"]))
    first, again = run.splits.train, run.data.redraw(1)
    assert first.texts() == again.texts()
    assert not torch.equal(first.pictures.widths, again.pictures.widths)


def test_better_preprocessing_strands_no_run(tmp_path, ink, monkeypatch):
    data = save(tmp_path, scattered(ink[0]), ink[1], as_files=True)
    before = start(data, pictures="characters")
    monkeypatch.setattr("lenet.pictures.normalise.THINNEST", 1)
    after = start(data, pictures="characters")
    assert not torch.equal(before.splits.train.pictures, after.splits.train.pictures)
    assert before.data.fingerprint == after.data.fingerprint
