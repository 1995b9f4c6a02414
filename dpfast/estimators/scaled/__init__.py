"""Estimates from sums of scaled units and their tails, for releases with no bounds given."""
