"""The read-only objects that users hold."""
