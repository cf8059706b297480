"""What fitting any law needs: priors, samplers, the `Law` interface and the `Fit` that results."""
