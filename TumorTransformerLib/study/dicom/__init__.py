"""DICOM in: index the files, split series into volumes, name them, and join them to the table."""
