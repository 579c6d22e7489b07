"""Reads, repairs and checks the arguments that a model wrote."""
