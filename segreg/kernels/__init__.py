"""Compiled array code. Each module is imported, and compiled, only when it is needed."""
