"""Turns an operation into a tool that a model can read and call."""
