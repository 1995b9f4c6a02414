"""The method for a request that gives every bound: drop what exceeds them, and add noise."""
