"""The shipped models, one folder each. Data only."""
