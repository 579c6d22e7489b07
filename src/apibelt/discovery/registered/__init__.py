"""Makes a service of the endpoint or function that `register()` is given."""
