import torch
from hypothesis import given
from hypothesis import strategies as st

from lenet.data.dataset import Dataset, Samples
from lenet.data.splits import split
from lenet.training.setup import summary


def numbered(labels):
    """Each picture is its sample's number."""
    return Samples(torch.arange(len(labels)).byte().view(-1, 1, 1, 1), torch.tensor(labels))


def numbers(samples):
    return samples.pictures.flatten().tolist()


@given(
    st.lists(st.integers(0, 5), min_size=1, max_size=200), st.floats(0, 0.9), st.integers(6, 250)
)
def test_every_class_is_trained_on_and_no_sample_is_used_twice(labels, share, limit):
    samples = numbered(labels)
    splits = split(Dataset("", tuple("abcdef"), samples, samples), limit, share)
    assert set(splits.train.labels.tolist()) == set(labels)
    assert not set(numbers(splits.train)) & set(numbers(splits.validation))
    assert len(splits.train) == min(limit, len(labels) - len(splits.validation))


def test_validation_takes_its_share_of_each_class():
    samples = numbered([0] * 10 + [1] * 100 + [2] * 50)
    splits = split(Dataset("", tuple("abc"), samples, samples), None, 0.1)
    assert splits.validation.labels.bincount().tolist() == [1, 10, 5]


def test_a_limit_keeps_the_first_samples(mnist):
    assert torch.equal(split(mnist, 500, 0.1).train.pictures, mnist.train.pictures[:500])
    assert torch.equal(split(mnist, None, 0).train.labels, mnist.train.labels)


def test_the_users_validation_split_is_used():
    train, own = numbered([0, 1] * 10), numbered([1, 1])
    splits = split(Dataset("", ("a", "b"), train, train, validation=own), None, 0.5)
    assert (len(splits.train), splits.validation) == (20, own)


def test_the_summary():
    train = Samples(torch.zeros(30, 3, 8, 12).byte(), torch.tensor([0] * 10 + [1] * 20))
    dataset = Dataset("pets\x1b", ("cat", "dog"), train, train[:7], held_out=True)
    assert summary(dataset, split(dataset, None, 0.1)) == [
        "Data: pets\\x1b, colour pictures of 12x8",
        "2 classes: cat, dog; the smallest has 9 (cat) to train on, the largest 18 (dog)",
        "Samples: 27 to train on, 3 to validate (taken from each class), "
        "7 to test (held out of each class, as there is no test split)",
    ]
