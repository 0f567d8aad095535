"""The end of a run: its one look at the test samples, and what goes into metrics.json."""

from lenet.training.loop import validate
from lenet.training.state import RunState


class FinalTest:
    def after_training(self, run: RunState) -> None:
        # A callback may have changed the weights since they were validated, as to the best epoch's.
        last = validate(run) if run.own.callbacks else run.history[-1]
        scored = run.score(run.splits.test)
        run.metrics = {
            "test_error": scored.error,
            **scored.metrics(),
            "validation_error": last.get("validation_error"),
            "parameters": sum(p.numel() for p in run.network.parameters()),
            "train_seconds": sum(row["seconds"] for row in run.history),
            "train_samples": len(run.splits.train),
            "test_samples": len(run.splits.test),
            "test_repeats": run.data.test_repeats,
            "epochs": len(run.history),
            "outcome": run.stopped,
            "device": str(run.team.device),
            "backend": " and ".join(run.backends),
            "recipe": run.recipe.as_dict(),
        }
