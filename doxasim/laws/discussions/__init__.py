"""What every law of discussions needs: how they open, how their rounds are played, and free runs from there."""
