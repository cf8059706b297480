"""The general path, which runs any behaviour under any protocol in JAX, on any device."""
