# An exported model offers no features.
losses: [score, box]
weights: {cd: 0.2, score: 0.5, box: 0.5}
tau: 2
reuse: 8
