from torch import nn


def steps(module: nn.Module) -> list[nn.Module]:
    """The modules that a nest of Sequentials runs, in order."""
    if type(module).forward is not nn.Sequential.forward:
        return [module]
    assert isinstance(module, nn.Sequential)
    return [step for child in module for step in steps(child)]
