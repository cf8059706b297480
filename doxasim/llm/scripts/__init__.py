"""The conversation of one meeting, which is all of collecting that differs between protocols."""
