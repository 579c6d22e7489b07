"""Runs calls: validate, encode, authorise, apply policy, batch, cache, retry, send, audit."""
