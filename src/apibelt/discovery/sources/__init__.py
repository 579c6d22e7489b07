"""Finds, fetches and follows the documents that `add()` names."""
