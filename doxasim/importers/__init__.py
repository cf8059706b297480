"""Files as users bring them, read into records."""
