"""Recognises paged responses, finds the next page and joins pages."""
