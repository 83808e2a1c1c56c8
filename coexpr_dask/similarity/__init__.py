"""Genes x genes similarity: a measure gives tiles, a normalisation turns them into S, and a store holds it."""
