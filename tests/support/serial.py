"""racecheck loses track of launches while another thread calls CUDA. It looks within one kernel at
a time, so nothing is lost by making the caller wait for each batch as it starts."""

from collections import defaultdict

from torchdali._dali.execution.workers import Workers
from torchdali._engine import engine
from torchdali._engine.context import Context
from torchdali._engine.job import Job
from torchdali._runtime import native


def run_one_batch_at_a_time():
    held_events = defaultdict(list)  # By native engine.
    close, start_iteration = Context.close, Workers.start

    def waiting(start):
        def start_and_wait(job, context, *resources):
            start(job, context, *resources)
            events = held_events[context.engine]
            while all(event.ticket != job.ticket for event in events):
                events += native.poll(context.engine, 50)

        return start_and_wait

    def close_and_forget(context, *patience, **named):
        held_events.pop(context.engine, None)
        close(context, *patience, **named)

    def start_iteration_and_wait(workers, work):
        task = start_iteration(workers, work)
        task.wait()
        return task

    Job._start, Job._start_index = waiting(Job._start), waiting(Job._start_index)
    Context.close = close_and_forget
    Workers.start = start_iteration_and_wait
    engine.poll = lambda handle, wait: held_events.pop(handle, None) or native.poll(handle, wait)
