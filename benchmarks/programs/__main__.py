"""What the benchmarks run, each in a fresh process: input makers, baselines, and the Python API."""

import sys

import cells
import conditions
import conservation
import modules

name, *arguments = sys.argv[1:]
next(getattr(home, name) for home in (cells, conditions, conservation, modules) if hasattr(home, name))(*arguments)
