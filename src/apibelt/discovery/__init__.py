"""Where operations come from: sources, registered endpoints and search."""
