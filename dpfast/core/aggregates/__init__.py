"""The exact statistics, a class each. Each docstring says what one unit can add."""
