"""Reads the audit log: conversations, figures per tool, and better descriptions."""
