"""Co-expression modules: WGCNA and its resampled consensus, on all genes in one block."""
