"""Where jobs run on a Dask cluster. Everything travels with the job, so no files are shared."""

import os
import warnings
from collections.abc import Sequence
from concurrent.futures import Future
from importlib.metadata import version
from typing import Any

import cloudpickle

from leadline.engines.dispatch import work
from leadline.engines.job import Done, Run
from leadline.errors import InputError, import_extra
from leadline.execution.machine import machine_bytes
from leadline.execution.packing import pack
from leadline.execution.process import ONE_THREAD, xla_flags
from leadline.execution.workers import Pool, Watch

_CONNECT_SECONDS = 10


class ClusterLost(ConnectionError):
    pass


def _work_remotely(job: bytes, expected_version: str) -> Done:
    if version("leadline") != expected_version:
        raise RuntimeError(
            f"This worker has Leadline {version('leadline')}, not {expected_version}."
        )
    # XLA reads these when it starts, which on a fresh worker is yet to happen.
    os.environ.setdefault("PJRT_NPROC", ONE_THREAD["PJRT_NPROC"])
    os.environ["XLA_FLAGS"] = xla_flags()
    return work(*cloudpickle.loads(job))


class ClusterPool(Pool):
    def __init__(self, address: str) -> None:
        distributed = import_extra("distributed", "cluster", "--scheduler")
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address!r} ({error}). Start one with "
                "`dask scheduler`, and give the address that it prints."
            ) from None
        self._address = address
        self._executor = self._client.get_executor(pure=False)

    def _workers(self) -> list[dict[str, Any]]:
        try:
            if self._client.status == "running":
                return list(self._client.scheduler_info(n_workers=-1)["workers"].values())
        except OSError:
            pass
        raise ClusterLost(
            f"The Dask scheduler at {self._address} stopped answering. Finished runs are safe, "
            "and the same command will continue."
        )

    @property
    def slots(self) -> int:
        """Workers come and go. With none, one job waits at the scheduler for the first."""
        return max(sum(worker["nthreads"] for worker in self._workers()), 1)

    @property
    def memory(self) -> int:
        limits = [worker["memory_limit"] for worker in self._workers()]
        return max(filter(None, limits), default=machine_bytes())

    def submit(self, runs: Sequence[Run], seconds: float, watch: Watch) -> Future[Done]:
        if not getattr(runs[0].setup.env, "portable", True):
            raise InputError("A live environment cannot go to a cluster. Give its Gymnasium ID.")
        with warnings.catch_warnings():
            # Scattering, which Dask suggests instead, would lose the job along with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            job = pack((runs, seconds))
            return self._executor.submit(_work_remotely, job, version("leadline"))

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()
