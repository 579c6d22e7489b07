"""The tools that apibelt itself offers to a model."""
