"""Signatures: the related genes from which masked NMF best predicts some target genes."""
