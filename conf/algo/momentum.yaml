# The dataset decays, without correction.
hessian: false
