# With its tokens cached, this teacher is quick enough to give the student as many fresh crops as it would get alone.
losses: [mimic, score, box]
weights: {fcd: 0.1, fdd: 0.1, cd: 0.3, mimic: 0.5, score: 1.0, box: 1.0}
balance: true
tau: 2
standardise: true
reuse: 4
schedule: {teacher_fade: 0.5}
