"""Facts about the typed tree, for the passes. Nothing here knows of kernels or of memory."""
