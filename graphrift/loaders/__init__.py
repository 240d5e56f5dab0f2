"""Users' files: telling their formats apart, and loading each as a case."""
