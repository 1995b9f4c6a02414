"""Find each unit's (unit, group) pairs, and pass them through the core's limits."""
