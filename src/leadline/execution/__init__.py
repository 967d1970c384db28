"""Getting runs done: the scheduler, its workers, and what runs cost."""
