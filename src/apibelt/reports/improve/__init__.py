"""Has a model rewrite weak descriptions, for `apibelt improve`."""
