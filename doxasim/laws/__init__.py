"""One folder for each law of how an agent responds. `table.py` lists them."""
