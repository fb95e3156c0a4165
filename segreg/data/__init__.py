"""From users' frames and formulas to a frozen numeric design, and back to their labels."""
