"""The integers that noise is added to, each with its sensitivity. Metrics are read from these."""
