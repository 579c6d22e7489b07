"""Text to operations: Swagger 2.0 and OpenAPI 3.0 to 3.2 in one form. No I/O."""
