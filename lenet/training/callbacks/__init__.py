"""Our own callbacks. A user's have the same hooks, each a method that takes the run.

console.py      the lines on the terminal
dashboard.py    TensorBoard, with the pictures of figures.py
folder.py       the run's folder, with its checkpoint
metrics.py      the test at the end, and metrics.json
rules.py        what some optimisers, losses and schedulers need done as a run goes on
"""
