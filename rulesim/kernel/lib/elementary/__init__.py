"""The functions that C has in its maths library, whose last digits differ between platforms.

These use only what IEEE 754 fixes: + - * / and the square root, each rounded by itself. So they
give the same bits everywhere. Each is within one unit in the last place for every float, and gives
what C does for infinities and NaN. Every `Library` has them.

A name that ends in `rest` holds what rounding left out of its namesake. In `coefficients.py`,
`EXP_3` multiplies the third power, and so on.
"""
