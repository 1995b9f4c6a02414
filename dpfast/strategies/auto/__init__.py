"""The strategy for workloads that leave a bound to dpfast."""
