"""Small value types and text helpers that every layer shares."""
