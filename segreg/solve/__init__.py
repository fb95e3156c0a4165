"""Picks a method, shares one budget across all k, and verifies what comes back."""
