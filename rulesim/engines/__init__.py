"""What runs kernels. An engine knows the kernel subset, and nothing of rules."""
