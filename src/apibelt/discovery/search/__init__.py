"""Finds the tools that fit a query."""

from apibelt.discovery.search.index import Index

__all__ = ["Index"]
