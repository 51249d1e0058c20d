"""Imported once by the process that test workers are forked from."""

import streampref.cli.main
import streampref.kafka
from streampref.simulation import simulate

streampref.Learner().process_many(simulate("mixed", events=3000))
