"""Many draws in one pass over a network that they share. Each draw is a *lane* of the CPU's vector instructions."""
