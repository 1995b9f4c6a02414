"""Everything that spends privacy budget: the curator, aggregates, bounding and selection."""
