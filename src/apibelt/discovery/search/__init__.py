"""Finds the tools that fit a query."""

from apibelt.discovery.search.index import Closeness, Index

__all__ = ["Closeness", "Index"]
