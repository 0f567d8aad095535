import logging
import multiprocessing

import pytest


@pytest.fixture(autouse=True)
def no_trace_of_dynamo(monkeypatch):
    """pytest gives every logger a handler, and Dynamo then writes down all that it does."""
    monkeypatch.setattr("torch._logging._internal.trace_log", logging.Logger("unheard"))


@pytest.fixture
def run_afresh():
    """Runs a program in a process that has not imported lenet. All share one import of torch."""
    forks = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if forks else "spawn")
    if forks:
        context.set_forkserver_preload(["torch.fx.experimental.symbolic_shapes", "torch.testing"])

    def run(program):
        process = context.Process(target=exec, args=(program, {"__name__": "program"}))
        process.start()
        process.join()
        assert process.exitcode == 0

    return run
