# For any pair that has no recipe of its own.
losses: [mimic, score, box]
weights: {fcd: 0.1, fdd: 0.1, cd: 0.3, mimic: 0.2, score: 1.0, box: 1.0}
balance: true
tau: 2
standardise: true
reuse: 8
