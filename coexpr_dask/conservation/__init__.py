"""Conservation of co-expression between species: CCS, ORS and what is built on them."""
