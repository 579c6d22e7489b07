"""Turns a response into text that a model can use and that never floods its context."""
