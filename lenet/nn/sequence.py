from torch import nn


def is_chain(module: nn.Module) -> bool:
    """Whether the module is a Sequential that only passes its input from child to child."""
    kind = module.__class__
    return (
        isinstance(module, nn.Sequential)
        and kind.forward is nn.Sequential.forward
        and kind.__call__ is nn.Module.__call__
        and "forward" not in module.__dict__
    )


def steps(module: nn.Module) -> list[nn.Module]:
    """The modules that a nest of Sequentials runs, in order."""
    if not is_chain(module):
        return [module]
    assert isinstance(module, nn.Sequential)
    return [step for child in module for step in steps(child)]
