"""How far correct implementations may differ. It needs only NumPy, since workers run it too."""
