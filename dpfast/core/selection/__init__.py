"""Which groups appear, when their keys are not public. The rules are in mechanisms/groups.py."""
