"""Finds the operations that answer a request, by their words alone."""

from apibelt.discovery.search.bm25 import Searchable
from apibelt.discovery.search.index import Index

__all__ = ["Index", "Searchable"]
