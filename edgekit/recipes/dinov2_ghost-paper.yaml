# No `score`: this student's class maps are only half of its scores, and centre-ness is the other.
losses: [fcd, fdd, cd]
weights: {fcd: 0.1, fdd: 0.5, cd: 0.05, score: 1.0, box: 0.5}
tau: 2
standardise: true
reuse: 2
