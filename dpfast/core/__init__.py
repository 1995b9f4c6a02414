"""All that spends the budget: the curator, the aggregates, bounding and selection."""
