"""Reads the JSON Schemas of every OpenAPI version in one form."""
