"""Training. Read loop.py first: it has the epochs, the batches, the step and validation.

loop.py           `fit`; batches.py draws its samples, and tally.py adds up its losses
optimizers.py, muon.py, curvature.py, schedules.py    the update and its rate
boosting.py       calls `fit` three times
tasks.py          what differs between single characters and whole lines
api.py, run.py    `lenet.train`, and a run that is started or resumed
recipe.py, recipes.py, settings.py    the settings, the named sets of them, and their checks
setup.py, resolve.py, initialisation.py, samples.py    a new run's network, loss, weights and data
own.py, attributes.py    the user's own loss, optimiser, scheduler and callbacks, and their state
callbacks/        our callbacks: the console, the dashboard and the run's folder
trial.py, device_check.py    hold a back end, or a GPU, to the Functions on the CPU
rehearsal.py      tries a user's network and loss before the run
team.py           torchrun
evaluation.py     `lenet.evaluate`
"""
