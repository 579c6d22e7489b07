"""Runs calls: validate, encode, authorise, apply policy, cache, batch, retry, send, audit."""
