"""Imported once by the process that test workers are forked from, to load the kernels that they use."""

import copy

import numpy as np

import streampref.cli.main
import streampref.web.service
from streampref.cli.serving import load_kernels
from streampref.kafka import records
from streampref.simulation import simulate
from streampref.snapshot import Routing

learner = streampref.Learner()
for seed in range(2):
    learner.process_many(simulate("mixed", events=1500, seed=seed))
    learner = copy.deepcopy(learner)
load_kernels()
records.locate(np.frombuffer(b"", np.uint8), np.empty((0, 5), np.int64), np.empty((7, 0), np.int64))
Routing(2, 2).shard_of("ann")
