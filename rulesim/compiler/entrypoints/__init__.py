"""The kernels that are called from outside: rules, observers, requests, compaction."""
