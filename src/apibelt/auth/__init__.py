"""Decides whose credential a call uses, and puts it on the request."""
