"""Several tables for one charge: `aggregate_many`, its result, and job files."""
