"""The panels. They hold no science: jobs run in a worker, and the panels show the files that come back."""
