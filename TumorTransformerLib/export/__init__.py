"""Files for outside tools."""
