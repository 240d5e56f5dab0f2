"""Making a failing case small and plain, written once for every kind of case."""
