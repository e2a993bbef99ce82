"""Reports of a sweep, and the folder that it streams to."""
