"""The typed tree that the checker makes and the compiler reads."""
