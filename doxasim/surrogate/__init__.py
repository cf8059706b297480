"""The engine, which runs agents who follow a rule in a society: in compiled CPU kernels, or by the general JAX path."""
