# For any pair that has no recipe of its own, and for fine-tuning after pruning or quantization.
losses: [fcd, fdd, cd, score, box]
weights: {fcd: 0.1, fdd: 0.5, cd: 0.05, score: 1.0, box: 1.0}
tau: 2
standardise: true
reuse: 16
