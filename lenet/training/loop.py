"""The training loop: take a batch, forward, loss, backward, update."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from torch import Tensor

from lenet import shipped
from lenet.generators import seed_generators
from lenet.training.backends.step import Step
from lenet.training.batches import Batch, seed_for
from lenet.training.tally import Tally

if TYPE_CHECKING:
    from lenet.training.run import Run


def fit(run: "Run", step: Step, batches: Callable[[], Iterable[Batch]]) -> None:
    """Train `step.network` for the epochs that it has left. `batches()` draws the next epoch's."""
    for epoch in range(len(run.history) % run.recipe.epochs, run.recipe.epochs):
        # Dropout starts afresh in each epoch, so that a resumed run draws the same.
        seed_generators(seed_for(run.recipe.seed, epoch, run.team.rank + 1), run.team.device)
        tally, run.row = Tally(run), {}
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

        run.row |= tally.totals() | validate(run) | {"seconds": tally.seconds()}
        tally.require_finite(run.scored.finite)  # no loss has been measured since the last update
        run.history.append(run.row)
        run.call("after_epoch")
        if run.stopped:
            break


def take_step(run: "Run", step: Step) -> Tensor:
    """One update, on `run.batch`. It reads no value, so a GPU never waits for the host."""
    x = step.inputs(run.batch.indices, run.batch.warps)
    loss, scores = backpropagate(step, x, run.batch.labels)
    run.loss = run.team.average(loss, run.parameters, run.batch.share)  # and the gradients
    run.call("after_backward")
    step.update()
    run.step += 1
    return scores


def backpropagate(step: Step, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the loss and the scores, and leaves each parameter's gradient in its `grad`."""
    if step.fused and (found := step.fused(x, labels)):
        return found  # the lines below as one compiled call, which has been checked against them
    step.optimizer.zero_grad()
    scores = step.network(x)
    loss = step.loss(scores, labels)
    loss.backward()  # δ runs back through each Function
    return loss.detach(), scores.detach()


def validate(run: "Run") -> dict[str, float]:
    """Scores the held-out samples, and sets the thresholds of rejection on them."""
    run.team.follow(run.network)  # for the leader's batch statistics
    held_out = run.splits.validation
    run.scored = run.score(held_out or run.task.monitored(run.splits.train))
    if run.scored.finite:
        run.network.thresholds = run.scored.thresholds(held_out=bool(held_out))
    return {"validation_error": run.scored.error} if held_out else {}


shipped.watch(__name__)
