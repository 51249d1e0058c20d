"""Imported once by the process that test workers are forked from, to load the kernels that they use."""

import copy

import numpy as np

import streampref.cli.main
from streampref.kafka import batches
from streampref.simulation import simulate

learner = streampref.Learner()
for seed in range(2):
    learner.process_many(simulate("mixed", events=1500, seed=seed))
    learner = copy.deepcopy(learner)
batches._locate(np.frombuffer(b"", np.uint8), np.empty((0, 2), np.int64), np.empty((5, 0), np.int64))
