"""Methods that need no solver."""
