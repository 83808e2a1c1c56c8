"""Differential co-expression: a method scores tiles of gene pairs, and shared reducers keep what passes."""
