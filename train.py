"""`python train.py` is `lenet train`."""

import sys

from lenet.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
