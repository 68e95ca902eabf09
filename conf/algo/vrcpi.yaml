# The dataset decays, and the Hessian term corrects it for the move of the policy.
hessian: true
