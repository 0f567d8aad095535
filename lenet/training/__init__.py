"""Training. Read loop.py first: it is the whole of a step.

loop.py           take a batch, forward, loss, backward, update
epochs.py         cuts an epoch into batches for the loop; batches.py draws its samples
trainer.py        the epochs in a row, with validation, and the test at the end
tasks/            all that differs between single characters and whole lines
procedures.py, boosting.py    what plugs into those: which nets train on what, and when to stop
optimizers.py, muon.py, curvature.py, schedules.py    the update and its rate
recipe.py, recipes.py, settings.py    the settings, the named sets of them, and their checks
api.py, run.py    `lenet.train`, and a run that is started or resumed
preparation.py, initialisation.py, pairing.py, material.py    its network, loss and samples
recorder.py, dashboard.py, figures.py, events.py, folder.py, state.py    what it leaves behind
team.py, restarts.py    torchrun
evaluation.py     `lenet.evaluate`
"""
