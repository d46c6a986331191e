# The paper's settings, with a live teacher. Its 100 epochs are spread over the budget.
losses: [fcd, fdd, cd]
weights: {fcd: 0.01, fdd: 200, cd: 5}
tau: 1
standardise: false
reuse: 1
schedule: {optimiser: adam, learning_rate: 0.001, beta2: 0.999, weight_decay: 0, decay: step}
