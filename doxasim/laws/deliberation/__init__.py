"""The deliberation law, for groups that answer questions which have a right answer."""
