"""Networks as functions of their parameters, and the optimiser that trains them."""
