"""Summaries and tables, made from frames."""
