"""Each runner does the work of one kind of tool."""
