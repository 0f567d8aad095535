"""The training loop: take a batch, forward, loss, backward, update."""

from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor

from lenet import shipped
from lenet.training.backends.step import Step
from lenet.training.batches import Batch
from lenet.training.state import RunState


def fit(run: RunState, step: Step, batches: Callable[[], Iterable[Batch]]) -> None:
    """Train `step.network` for the epochs that it has left. `batches()` draws the next epoch's."""
    for epoch in range(len(run.history) % run.recipe.epochs, run.recipe.epochs):
        tally = run.begin_epoch(epoch)
        step.network.train()
        run.call("before_epoch")
        if run.stopped:
            break

        for batch in batches():
            run.batch = run.team.part_of(batch)  # all of it, unless torchrun started others
            scores = take_step(run, step)
            tally.add(run.batch, run.loss, scores)
            if run.scheduler:
                run.scheduler.step()
            run.call("after_step")
            if run.stopped:
                break

        run.row |= tally.totals() | validate(run)
        run.end_epoch()
        run.call("after_epoch")
        if run.stopped:
            break


def take_step(run: RunState, step: Step) -> Tensor:
    """One update, on `run.batch`. It reads no value, so a GPU never waits for the host."""
    run.x, run.labels = step.inputs(run.batch.indices, run.batch.warps), run.batch.labels
    run.call("before_forward")
    loss, scores = backpropagate(step, run.x, run.labels)
    run.loss = run.team.average(loss, run.parameters, run.batch.share)  # and the gradients
    run.call("after_backward")
    step.update()
    run.step += 1
    return run.scores_of_batch(scores)


def backpropagate(step: Step, x: Tensor, labels: Any) -> tuple[Tensor, Tensor]:
    """Returns the loss and the scores, and leaves each parameter's gradient in its `grad`."""
    if step.fused and (found := step.fused(x, labels)):
        return found  # the lines below as one fast call; edit them, and they run themselves
    step.optimizer.zero_grad()
    scores = step.network(x)
    loss = step.loss(scores, labels)
    loss.backward()  # δ runs back through each Function
    return loss.detach(), scores.detach()


def validate(run: RunState) -> dict[str, float]:
    """Scores the held-out samples, and sets the thresholds of rejection on them."""
    run.team.copy_leaders_state(run.network)  # each process has its own batch statistics
    held_out = run.splits.validation
    run.scored = run.score(held_out or run.task.monitored(run.splits.train))
    if run.scored.finite:
        run.network.thresholds = run.scored.thresholds(held_out=bool(held_out))
    return {"validation_error": run.scored.error} if held_out else {}


shipped.watch(__name__)
