"""The query for all that is held about one person."""

from streampref.learner import user_export
from streampref.report.saved import add_posted
from streampref.web import schemas
from streampref.web.analyst import Analyst
from streampref.web.queries import Answer
from streampref.web.sources import Source


def export_user(source: Source, analyst: Analyst, query: schemas.PersonQuery) -> Answer:
    """All that is held about one person."""
    user = query.user
    with source.reading(user) as learner:
        exported, own_shard = user_export.export_user(learner, user, worths=False), source.shard_of(user) or 0
    with source.learners() as learners:
        shards = zip(source.status()["shards"], learners, strict=False)
        user_export.add_strays(exported, [learner for shard, learner in shards if shard != own_shard])
    add_posted(exported, source.folder)
    # Part-worths are a finding, for which learning does not wait.
    if user_export.has_worths(exported) and (model := analyst.request().result().models.get(own_shard)):
        user_export.add_worths(exported, model, user)
    return exported
