"""The kernels. Those of the layers are called by a program of runtime/, for one block of samples.
noise.py, strings.py, warp.py and updates.py are the rest of a training step, called from Python."""
