"""The facade, and the wiring behind it that joins discovery, converters and executor."""
