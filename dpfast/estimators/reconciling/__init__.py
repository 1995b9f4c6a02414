"""Least squares makes noisy tables agree on the margins that they share.

This is post-processing: it reads public keys and noisy values only.
"""

from dpfast.estimators.reconciling.reconciler import Cells, Reconciled, Reconciler

__all__ = ["Cells", "Reconciled", "Reconciler"]
