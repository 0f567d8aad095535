import logging

import pytest


@pytest.fixture(autouse=True)
def no_trace_of_dynamo(monkeypatch):
    """pytest gives every logger a handler, and Dynamo then writes down all that it does."""
    monkeypatch.setattr("torch._logging._internal.trace_log", logging.Logger("unheard"))
