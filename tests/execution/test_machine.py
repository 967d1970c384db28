import loky
import psutil
import pytest

import leadline
from leadline.execution import cache, machine

GB = 10**9
UNLIMITED = "9223372036854771712"
JOB = "slurm/uid_1000/job_7"
SCOPE = "system.slice/slurmstepd.scope/job_7"
# What /proc/self/cgroup says, and the files under /sys/fs/cgroup. Each limit is 2 GB and 3 cores.
LAYOUTS = {
    "Slurm on version 2": (
        f"0::/{SCOPE}/step_0/user/task_0",
        {
            f"{SCOPE}/step_0/user/task_0/memory.max": "max",
            f"{SCOPE}/step_0/user/task_0/cpu.max": "max 100000",
            f"{SCOPE}/step_0/memory.max": 3 * GB,
            f"{SCOPE}/memory.max": 2 * GB,
            f"{SCOPE}/cpu.max": "250000 100000",
            "system.slice/other/memory.max": GB,
        },
    ),
    "Slurm on version 1": (
        f"5:memory:/{JOB}/step_0\n4:cpuacct,cpu:/{JOB}\n3:cpuset:/other\n1:name=systemd:/\n0::/",
        {
            "memory/memory.limit_in_bytes": UNLIMITED,
            f"memory/{JOB}/step_0/memory.limit_in_bytes": UNLIMITED,
            f"memory/{JOB}/memory.limit_in_bytes": 2 * GB,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100_000,
            f"cpu/{JOB}/cpu.cfs_quota_us": 300_000,
            f"cpu/{JOB}/cpu.cfs_period_us": 100_000,
            "cpu/other/cpu.cfs_quota_us": 100_000,
            "cpu/other/cpu.cfs_period_us": 100_000,
        },
    ),
    "a container that sees only its own cgroup": (
        "5:memory:/docker/a:b\n4:cpu,cpuacct:/docker/a:b",
        {
            "memory/memory.limit_in_bytes": 2 * GB,
            "cpu/cpu.cfs_quota_us": 150_000,
            "cpu/cpu.cfs_period_us": 50_000,
        },
    ),
    "a container on version 2": ("0::/", {"memory.max": 2 * GB, "cpu.max": "300000 100000"}),
}


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path / "fs")
    monkeypatch.setattr(loky, "cpu_count", lambda: 64)

    def lay_out(memberships, files):
        (tmp_path / "cgroup").write_text(f"{memberships}\n")
        for name, content in files.items():
            (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "fs" / name).write_text(f"{content}\n")

    machine.machine_bytes.cache_clear()
    yield lay_out
    machine.machine_bytes.cache_clear()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_study_is_sized_by_the_tightest_limits_above_its_process(cgroups, layout, tmp_path):
    cgroups(*LAYOUTS[layout])
    study = {"agent": "dqn", "env": "cartpole", "seeds": 100}

    assert leadline.estimate(study, out=tmp_path).workers == 3
    with pytest.raises(leadline.InputError, match=r"there is 2\.0 GB"):
        large = {"steps": 20_000_000, "set": {"agent.replay_capacity": 20_000_000}}
        leadline.estimate(study | large, out=tmp_path)


def test_without_cgroups_the_whole_machine_is_free(cgroups):
    assert (machine.machine_bytes(), machine.machine_cores()) == (psutil.virtual_memory().total, 64)


def test_different_processors_keep_their_jax_programs_apart(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setattr(cache, "_CPU_INFO", tmp_path / "cpuinfo", raising=False)

    def folder(megahertz, flags):
        (tmp_path / "cpuinfo").write_text(f"cpu MHz\t: {megahertz}\nflags\t: {flags}\n")
        return cache.compilation_cache()["JAX_COMPILATION_CACHE_DIR"]

    assert folder(2000, "avx2") == folder(3000, "avx2") != folder(2000, "avx2 avx512f")
