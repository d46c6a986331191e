# The paper's pair and its three losses, weighted to stay below the detection loss.
losses: [fcd, fdd, cd]
weights: {fcd: 0.1, fdd: 0.5, cd: 0.05, score: 1.0, box: 1.0}
tau: 2
standardise: true
reuse: 2
