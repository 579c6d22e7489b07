"""Responses to text that a model can use and that never floods its context."""
