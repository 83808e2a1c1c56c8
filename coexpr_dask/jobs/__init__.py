"""Whole jobs: inputs in, an analysis, and an output folder with its report."""
