"""What a network makes of a picture: its best guesses, their cost, and whether to believe them."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from lenet.models import Network
from lenet.pictures.marks import Box
from lenet.reading.results import CLOSE_CALL, NO_INK, UNRECOGNISED, Character
from lenet.scoring import penalties_of

CANDIDATES = 3


@dataclass(frozen=True)
class Score:
    seen: np.ndarray
    candidates: tuple[tuple[str, float], ...]
    strangeness: float  # 0 for a typical character, 1 where it is taken for none
    reason: str | None

    def character(self, box: Box) -> Character:
        return Character(self.candidates, self.reason, box, self.seen)


def scores_of(model: Network, pictures: np.ndarray) -> list[Score]:
    """`pictures` is uint8, as for `present`. A network without thresholds rejects only blanks."""
    penalties = penalties_of(model, torch.from_numpy(pictures))
    values, indices = penalties.topk(min(CANDIDATES, len(model.classes)), largest=False)
    typical = model.thresholds.get("typical", 0.0)
    distance, gap = model.thresholds.get("distance", math.inf), model.thresholds.get("gap", 0.0)
    scores = []
    for seen, best, classes in zip(pictures, values.tolist(), indices.tolist(), strict=True):
        tests = {
            NO_INK: seen.min() == seen.max(),
            UNRECOGNISED: best[0] > distance,
            CLOSE_CALL: best[1] - best[0] < gap,
        }
        candidates = tuple(zip((model.classes[c] for c in classes), best, strict=True))
        strangeness = max(0.0, best[0] - typical) / max(1e-6, distance - typical)
        seen = seen if seen.ndim == 2 else seen[0] if len(seen) == 1 else seen.transpose(1, 2, 0)
        scores.append(Score(seen, candidates, strangeness, next(filter(tests.get, tests), None)))
    return scores
