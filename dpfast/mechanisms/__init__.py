"""Noise calibrated to a guarantee."""
