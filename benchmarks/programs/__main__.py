"""What the benchmarks run, each in a fresh process: input makers, baselines, and the Python API."""

import sys

import cells
import conditions
import conservation
import functions
import modules
import preservation
import readers
import storage

name, *arguments = sys.argv[1:]
homes = cells, conditions, conservation, functions, modules, preservation, readers, storage
next(getattr(home, name) for home in homes if hasattr(home, name))(*arguments)
