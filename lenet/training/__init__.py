"""Training. Read loop.py first: it has the epochs, the batches, the step and validation.

Each file imports only from those below it.

evaluation.py        `lenet.evaluate`
run.py               `lenet.train`, and the run that it starts or resumes
callbacks/           ours: the console, the dashboard, the run's folder and its metrics
boosting.py          calls `fit` three times
loop.py              `fit`
state.py             what the loop and the callbacks work with
setup.py             brings a network and its data together, on the run's device
initialisation.py    another run's weights, and features that are learnt without labels
settings.py          merges the preset, what suits the network and the data, and the user's choices
backends/            make the step faster
tasks.py             the mistakes and the scores of a classifier, and their tally
team.py              torchrun
batches.py           what an epoch trains on
own.py               the user's loss, optimiser, scheduler and callbacks, with their attributes.py
muon.py, optimizers.py, curvature.py    the update and its rate
recipes.py           the named sets of the settings in recipe.py
"""
