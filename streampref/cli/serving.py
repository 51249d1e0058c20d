"""What a command does before it serves HTTP."""

from importlib.util import find_spec

from streampref.core.errors import OptionError


def load_kernels() -> None:
    """Learn a little now. The first real events would otherwise keep queries waiting while kernels load."""
    from streampref.learner import Learner
    from streampref.simulation import simulate

    learner, events = Learner(), list(simulate("mixed", events=600, users=20, items=20))
    learner.process_many(events)
    visits = list(simulate("shop", events=100, users=20, items=20))
    learner.process_many(visits)
    for event in [*events[-20:], *visits[-20:]]:
        learner.process(event)


def require_http() -> None:
    needed = ("fastapi", "fastapi_swagger", "uvicorn", "prometheus_client")
    if missing := [name for name in needed if not find_spec(name)]:
        raise OptionError(
            f"the HTTP service needs {', '.join(missing)}. Install the http extra with: "
            "pip install 'streampref[http]' (in a checkout: pip install '.[http]')"
        )
