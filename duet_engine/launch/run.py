"""Planning an experiment and running it to its end."""

from collections.abc import Callable

from duet_engine.launch.runner import Runner
from duet_engine.plan.planner import plan_experiment
from duet_engine.spec.experiment import Experiment
from duet_engine.spec.files import document_of, to_yaml
from duet_engine.store.record import Status
from duet_engine.store.workspace import Workspace


def run_experiment(
    experiment: Experiment,
    workspace: Workspace,
    jobs: int | None = None,
    profile: str = "",
    say: Callable[[str], None] = lambda _: None,
    tick: Callable[[], None] = lambda: None,
) -> Status:
    """`say` gets notes for the user; `tick` is called a few times a second."""
    runner = Runner(workspace, experiment.name, say, tick, profile)
    planned = plan_experiment(experiment, fetch=say)
    for note in planned.plan.notes:
        say(note)
    with runner.holding():
        pending = runner.adopt(planned, to_yaml(document_of(experiment)))
        say(f"{len(planned.plan.stages)} stages, {len(planned.plan.stages) - len(pending)} already done.")
        if pending:
            runner.wait_for_machine()
            runner.run_here(planned.plan, pending, jobs)
        else:
            runner.conclude(planned.plan, {})
    return runner.record.status()
