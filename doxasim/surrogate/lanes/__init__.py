"""The CPU kernels. Draws that share a society are *lanes* of vector instructions, and a single draw is one lane."""
