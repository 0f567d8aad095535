"""From layers to a plan: fitting.py makes a layer.py into the stages of draft.py, plan.py joins
those into a run, and costs.py says whether that is faster than torch."""
