"""Saved models: single files, and folders of checkpoints."""

from streampref.snapshot.checkpoint import Checkpoint
from streampref.snapshot.folder import StateFolder
from streampref.snapshot.layout import SupersededError
from streampref.snapshot.models import load, save
from streampref.snapshot.routing import Routing
from streampref.snapshot.writer import Writer

__all__ = ["Checkpoint", "Routing", "StateFolder", "SupersededError", "Writer", "load", "save"]
