import torch


def function(forward, backward, only=None, **more):
    """A Function from two expressions. `backward` takes ctx, then each δ, then the arguments."""

    def run(ctx, *arguments):
        assert only in (None, arguments[0].dtype)
        ctx.arguments = arguments
        return forward(*arguments)

    parts = {"forward": run, "backward": lambda ctx, *δ: backward(ctx, *δ, *ctx.arguments), **more}
    return type("Layer", (torch.autograd.Function,), {k: staticmethod(v) for k, v in parts.items()})


def results(report):
    return {row.label.partition(" (")[0]: row.result for row in report.rows}


def failures(report):
    return [label for label, result in results(report).items() if result == "FAILED"]
