"""Running a study, or only working out its cost."""

import collections
import contextlib
import functools
from collections.abc import Mapping
from typing import Any

from leadline.engines.job import Run
from leadline.execution import costs, devices
from leadline.execution.cluster import ClusterPool, Pool
from leadline.execution.points import Points
from leadline.execution.tensorboard import TensorBoard, varying
from leadline.execution.waiting import for_a_gpu, shape_of
from leadline.execution.workers import LocalPool, footprint
from leadline.reports.progress import Progress
from leadline.studies import summary
from leadline.studies.agenda import Agenda
from leadline.studies.options import Options
from leadline.studies.results import Estimate, Results
from leadline.studies.scheduler import Listener, Scheduler


def _pool(options: Options) -> Pool:
    return ClusterPool(options.scheduler) if options.scheduler else LocalPool(options.workers)


@devices.usual_numerics()
def execute(study: Mapping[str, Any], options: Options) -> Results:
    devices.leave_gpu_memory_free()
    agenda = Agenda(study, options)
    listeners: list[Listener] = []
    if options.keep_agents:
        from leadline.trained import saved_agents

        listeners.append(functools.partial(saved_agents.keep, agenda.store))
    sinks: list[Any] = []
    if options.tensorboard:
        configs = [setup.config for setup in (*agenda.listed(), *agenda.examples())]
        shown = varying(configs) if len(configs) > 1 else agenda.parts[0].set
        sinks.append(TensorBoard(agenda.store.path / "tensorboard", shown).write)
    if callback := options.callback:
        sinks.append(lambda _, points: [callback(point) for point in points])
    points = Points(sinks)
    listeners += [points.hear] if sinks else []
    with Progress(quiet=not options.progress) as progress:
        scheduler = Scheduler(agenda, _pool(options), progress, listeners)
        try:
            scheduler.run()
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(summary.agents_so_far(agenda))
            raise
    unheard = agenda.asked.keys() - points.reached.keys()
    for run_id, curves in agenda.store.curves(unheard).items() if sinks else ():
        run = Run(agenda.asked[run_id], int(run_id.rpartition("-")[2]))
        points.send(run, curves, len(curves["step"]), reused=True)
    results = summary.results(agenda, scheduler.work)
    progress.note(results.notes)
    return results


@devices.usual_numerics()
def estimate(study: Mapping[str, Any], options: Options) -> Estimate:
    """Trains nothing and writes nothing."""
    devices.leave_gpu_memory_free()
    agenda = Agenda(study, options, dry_run=True)
    runs = agenda.new_runs()
    counts = collections.Counter(run.setup for run in runs)
    with contextlib.closing(_pool(options)) as pool:
        workers, memory = max(min(pool.slots, len(runs)), 1), pool.memory
        for_a_gpu(counts, pool, options.device)  # It refuses a device that is not there.
    more, likely = agenda.outlook()
    possible = [*counts, *(agenda.examples() if more else [])]
    for setup in possible:
        costs.check_memory(setup, memory)
    training = sum(count * costs.seconds_for(setup) for setup, count in (counts + likely).items())
    shapes = {setup.on_a_kernel or shape_of(setup) for setup in possible}
    return Estimate(
        runs=len(agenda.asked),
        reused=agenda.reused,
        to_do=len(runs),
        more_at_most=more,
        engine=summary.engines(agenda.asked.values()),
        workers=workers,
        seconds=costs.START_SECONDS * len(shapes) + training / workers,
        memory_bytes=costs.PROCESS_BYTES + workers * max(map(footprint, possible), default=0),
        notes=tuple(dict.fromkeys(summary.notes(agenda))),
    )
