"""The memory law of games: what an agent says, given what it said and heard in its last meetings."""
