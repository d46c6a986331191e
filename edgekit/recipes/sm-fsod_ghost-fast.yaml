# Fewer fresh crops would cost the student more than the teacher's passes do.
losses: [fcd, fdd, cd, score, box]
weights: {fcd: 0.1, fdd: 2.0, cd: 0.3, score: 1.0, box: 0.5}
tau: 2
standardise: true
reuse: 4
