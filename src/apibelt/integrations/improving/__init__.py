"""Has a model rewrite weak descriptions into an Overlay."""
