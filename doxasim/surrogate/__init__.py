"""The JAX engine that runs agents on a network: its orders, its general path and its tuned paths."""
