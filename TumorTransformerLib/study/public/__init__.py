"""Public data sets, each in the layout in which it is published."""
