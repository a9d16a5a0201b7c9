"""Classifies scikit-learn's digits through a sparse-coding layer that learns its dictionary."""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

import alista_fast as af

ATOMS = 96
BATCH = 64


class Classifier(nn.Module):
    def __init__(self, first_atoms: Tensor) -> None:
        super().__init__()
        # As a Parameter, the dictionary is learned along with everything else.
        self.coder = af.AdaptiveALISTA(nn.Parameter(first_atoms), layers=4, nonnegative=True)
        self.head = nn.Linear(ATOMS, 10)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        codes = self.coder(images)
        return self.head(codes), codes


def train(model: Classifier, images: Tensor, labels: Tensor, steps: int) -> None:
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for batch in torch.randint(len(images), (steps, BATCH)):
        scores, codes = model(images[batch])
        # The lasso's objective keeps the codes sparse and the atoms legible.
        D = model.coder.D
        error = (codes @ D.T - images[batch]).square().sum(dim=1)
        lasso = 0.5 * error + 0.3 * codes @ D.norm(dim=0)
        loss = nn.functional.cross_entropy(scores, labels[batch]) + lasso.mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        decay.step()


def draw(D: Tensor, images: Tensor, codes: Tensor, path: str) -> None:
    def tiles(rows: Tensor) -> np.ndarray:
        padded = nn.functional.pad(rows.view(-1, 12, 8, 8), (1, 1, 1, 1))
        return padded.permute(0, 2, 1, 3).flatten(2).flatten(0, 1).numpy()

    figure = Figure(figsize=(8, 3.1), layout="constrained")
    panels = figure.subplot_mosaic("AB;AC;AD")
    atoms = tiles((D / D.abs().amax(dim=0)).T.contiguous())
    panels["A"].imshow(atoms, cmap="RdBu_r", vmin=-1, vmax=1)
    panels["B"].imshow(tiles(images[:12]), cmap="gray_r", vmin=0, vmax=1)
    panels["C"].imshow(codes[:12].numpy(), cmap="gray_r")
    panels["D"].imshow(tiles(codes[:12] @ D.T), cmap="gray_r", vmin=0, vmax=1)
    titles = ("learned atoms", "test images", "their codes, one in each row", "rebuilt from those")
    for panel, title in zip(panels.values(), titles, strict=True):
        panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--picture", default="digits.png")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    pixels, digits = load_digits(return_X_y=True)
    parts = train_test_split((pixels / 16).astype("float32"), digits, random_state=0)
    images, test_images, labels, test_labels = map(torch.from_numpy, parts)

    # Images less most of their mean make a less coherent start than the images themselves.
    model = Classifier((images[:ATOMS] - 0.8 * images.mean(dim=0)).T.contiguous())
    train(model, images, labels, arguments.steps)

    with torch.no_grad():
        scores, codes = model(test_images)
        print(f"test accuracy: {(scores.argmax(dim=1) == test_labels).float().mean():.3f}")
        print(f"non-zeros in a code: {codes.count_nonzero(dim=1).float().mean():.1f} of {ATOMS}")
        draw(model.coder.D.detach(), test_images, codes, arguments.picture)


if __name__ == "__main__":
    main()
