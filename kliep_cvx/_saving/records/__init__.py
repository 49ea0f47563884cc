"""The records of the current format version, one topic to a file."""
