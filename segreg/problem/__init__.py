"""What is to be solved, as frozen numbers, and the one function that checks an answer."""
