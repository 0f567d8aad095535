"""The losses. Each sums over a sample's outputs and takes the mean over the N samples.

A loss is a number, so its δ is one too: 1 when `backward` starts from it.
"""
