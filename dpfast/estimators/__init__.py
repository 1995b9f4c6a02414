"""Post-processing of noisy values. Nothing here sees exact data, so all of it is free."""
