"""Agent laws, and the JAX engine that runs them on a network."""
