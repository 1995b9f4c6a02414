"""Bound what one unit contributes: limit its groups and rows, or scale it to a norm."""
