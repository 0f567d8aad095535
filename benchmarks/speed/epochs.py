"""A whole epoch, with distortions, validation, logging and a checkpoint: ours and the usual way."""

import tempfile
import time
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torch.utils.tensorboard import SummaryWriter
from torchvision import transforms

from benchmarks.twin import stock_twin
from lenet.checking import stock
from lenet.data.dataset import Samples
from lenet.data.sources import open_dataset
from lenet.data.splits import split
from lenet.models import LeNet5
from lenet.training.recipes import default as RECIPE
from lenet.training.run import Run
from lenet.training.team import Team


def our_epoch(device: torch.device) -> float:
    """Seconds: the whole default run, its final test included, divided by its epochs."""
    with tempfile.TemporaryDirectory() as folder:
        run = Run.start(RECIPE, Team(device), Path(folder))
        started = time.perf_counter()
        run.train(quiet=True)
        return (time.perf_counter() - started) / RECIPE.epochs


class Pictures(Dataset[tuple[Tensor, int]]):
    """Serves samples one at a time through Pillow, as torchvision's MNIST does."""

    def __init__(self, samples: Samples, *distortions: object) -> None:
        self.pictures, self.labels = samples.pictures[:, 0].numpy(), samples.labels.tolist()
        finish = [transforms.ToTensor(), transforms.Normalize(0.1 / 1.275, 1 / 1.275)]
        self.transform = transforms.Compose([transforms.Pad(2), *distortions, *finish])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.pictures[index])), self.labels[index]


def usual_epoch(device: torch.device) -> float:
    """Seconds for a stock model fed by a DataLoader. It is spared the elastic distortion."""
    splits = split(open_dataset("mnist"), RECIPE.limit, RECIPE.validation)
    affine = transforms.RandomAffine(8, translate=(0.05, 0.05), scale=(0.9, 1.1), shear=6)
    train = DataLoader(Pictures(splits.train, affine), RECIPE.batch_size, shuffle=True)
    validation = DataLoader(Pictures(splits.validation), 1000)
    model = stock_twin(LeNet5()).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    with tempfile.TemporaryDirectory() as folder, SummaryWriter(folder) as writer:
        started = time.perf_counter()
        for step, (x, labels) in enumerate(train):
            optimizer.zero_grad()
            scores = model(x.to(device))
            loss = stock.rbf_map_loss(scores, labels.to(device), RECIPE.rubbish, RECIPE.temperature)
            loss.backward()
            optimizer.step()
            if step % 64 == 0:
                writer.add_scalar("loss", loss.item(), step)
        with torch.no_grad():
            wrong = sum(
                int((model(x.to(device)).argmin(1).cpu() != y).sum()) for x, y in validation
            )
        writer.add_scalar("validation error", wrong / len(splits.validation))
        torch.save(model.state_dict(), Path(folder) / "model.pt")
        return time.perf_counter() - started
