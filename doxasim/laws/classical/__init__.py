"""The classical laws of opinion dynamics, as rivals to the others. Each has a file, and `law.py` runs them."""
