"""Formulations in linopy, and the methods that solve them. Imported only when one is needed."""
