"""A user's Python script as a case. It is code, and runs in workers that end with it."""
