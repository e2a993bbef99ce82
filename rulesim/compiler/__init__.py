"""A checked model in, kernels out; and the two engines that turn kernels into closures."""
