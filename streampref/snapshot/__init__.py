"""Saved models: single files, and folders of checkpoints."""

from streampref.snapshot.folder import Checkpoint, StateFolder, SupersededError, Writer
from streampref.snapshot.models import load, save
from streampref.snapshot.routing import Routing

__all__ = ["Checkpoint", "Routing", "StateFolder", "SupersededError", "Writer", "load", "save"]
