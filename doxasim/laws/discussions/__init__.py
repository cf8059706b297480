"""What every law of the dyad protocol needs: where discussions start, and free runs from there."""
