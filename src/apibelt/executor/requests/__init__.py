"""Writes checked arguments as an HTTP request, without sending it."""
