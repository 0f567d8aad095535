"""Training. Read recipes.py, step.py, loop.py and run.py, in that order; the rest serves them."""
