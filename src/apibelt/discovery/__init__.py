"""Finds a toolbox's tools, keeps them up to date, and searches them."""
