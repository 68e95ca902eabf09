# Kakade and Langford: a fresh dataset each iteration.
hessian: false
lam: 1.0
