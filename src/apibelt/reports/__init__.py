"""What can be told of a document or an audit log: `check`, `stats` and `trace`."""
