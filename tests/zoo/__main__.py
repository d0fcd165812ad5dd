"""`python -m zoo NAME[:ORIGIN] ...` makes the named models' files and prints their paths."""

import sys

from . import model_file, samples
from .catalog import MODELS

if len(sys.argv) == 1:
    print(__doc__, "Models:", *MODELS, sep="\n")
for argument in sys.argv[1:]:
    name, _, chosen = argument.partition(":")
    samples(name)
    for origin in [chosen] if chosen else MODELS[name].origins:
        print(model_file(name, origin), flush=True)
