"""The transition law: how a debate ends, for each pair of opinions."""
