from functools import partial

import pytest
import torch

from lenet.data.augment import Inputs, draw_warps
from lenet.data.distortion import Distortion
from lenet.data.retina import present
from lenet.models import LeCun89, LeNet1, Retina
from lenet.training.backends.kernels import compiled_inputs

RETINAS = [
    Retina(),
    LeNet1.retina,
    LeCun89.retina,
    Retina(32, 32, channels=3),
    Retina((20, 36), (16, 30)),
]
WILD = Distortion(shift=12, scale=0.5, squeeze=0.3, shear=0.5, rotate=180, elastic=9)


def inputs_of(pictures, retina, plain):
    inputs = Inputs(pictures, retina)
    return inputs if plain else partial(compiled_inputs, inputs)


def warps(count, limits, retina):
    return draw_warps(count, limits, retina, torch.Generator().manual_seed(0))


def test_the_input_has_the_papers_levels(mnist):
    x = present(mnist.test.pictures[:9], Retina())
    assert x.shape == (9, 1, 32, 32)
    assert (float(x.min()), float(x.max())) == pytest.approx((-0.1, 1.175))


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("retina", RETINAS)
def test_no_distortion_changes_nothing_and_a_shift_shifts(mnist, retina, plain):
    inputs, indices = inputs_of(mnist.test.pictures[:40], retina, plain), torch.arange(39, -1, -1)
    still, expected = warps(40, Distortion(), retina), inputs(indices, None)
    torch.testing.assert_close(inputs(indices, still), expected, atol=1e-4, rtol=0)
    still[:, 0] += 2
    moved = inputs(indices, still)[..., :-2]
    torch.testing.assert_close(moved, expected[..., 2:], atol=1e-4, rtol=0)


@pytest.mark.parametrize("plain", [True, False])
def test_a_share_of_the_pictures_is_mirrored(mnist, plain):
    inputs, indices = inputs_of(mnist.test.pictures[:200], Retina(), plain), torch.arange(200)
    x, found = inputs(indices, None), inputs(indices, warps(200, Distortion(mirror=0.25), Retina()))
    same, mirrored = ((found - y).abs().amax((1, 2, 3)) < 1e-4 for y in (x, x.flip(3)))
    assert (same != mirrored).all()
    assert 30 < mirrored.sum() < 70


@pytest.mark.parametrize("retina", RETINAS)
def test_the_kernel_matches_grid_sample(retina):
    pictures = torch.randint(256, (50, retina.channels, *retina.box_size), dtype=torch.uint8)
    indices, points = torch.randint(50, (37,)), warps(37, WILD, retina)
    ours, theirs = (inputs_of(pictures, retina, plain)(indices, points) for plain in (False, True))
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=0)


@pytest.mark.parametrize("kind", [torch.uint8, torch.int32, torch.float64])
def test_the_datas_background_lies_round_a_distorted_picture(kind):
    retina = Retina(32, 20, channels=3, levels=(200, 10), padding=(200, 90, 7))
    pictures, indices = torch.randint(256, (5, 3, 20, 20)).to(kind), torch.arange(5)
    ours, theirs = (inputs_of(pictures, retina, plain) for plain in (False, True))
    points, still = warps(5, WILD, retina), warps(5, Distortion(), retina)
    torch.testing.assert_close(ours(indices, points), theirs(indices, points), atol=2e-4, rtol=0)
    torch.testing.assert_close(ours(indices, still), present(pictures, retina), atol=2e-4, rtol=0)
    corner = ours(indices, points + 99)[0, :, 0, 0].tolist()
    assert corner == pytest.approx([retina.value(level) for level in retina.padding], abs=1e-6)


def test_the_jitter_is_centred_and_within_its_limit():
    jitter = warps(500, Distortion(elastic=3), Retina()) - warps(500, Distortion(), Retina())
    assert 2.9 < jitter.abs().max() <= 3.001
    assert jitter.mean(0).abs().max() < 0.35


def test_the_kernel_stays_inside_its_memory(mnist):
    inputs, points = (
        inputs_of(mnist.test.pictures[:5], Retina(), plain=False),
        warps(1, WILD, Retina()),
    )
    for index in (5, -1):
        with pytest.raises(IndexError):
            inputs(torch.tensor([index]), points)
    with pytest.raises(ValueError, match="expected contiguous"):
        inputs(torch.arange(2), points)
    for far in (torch.nan, torch.inf, -1e30):
        assert (inputs(torch.tensor([0]), points * far) == -0.1).all()
