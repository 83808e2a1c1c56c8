"""Single-cell networks (SCANet): representative cells, modules, regulators, motifs and drugs."""
