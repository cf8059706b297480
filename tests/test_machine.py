"""Limits on cores and memory, read from made-up cgroups and Slurm jobs on a machine with 64 cores and 100 GiB free."""

import os
from types import SimpleNamespace

import psutil
import pytest

from doxasim import InputError, machine
from doxasim.errors import require_memory
from doxasim.machine import cores

GIB = 2**30


@pytest.fixture(autouse=True)
def large_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GIB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=3 * GIB, shared=2 * GIB))
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def join_v2(folder, path):
    mounts = f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / {folder}/v2 rw shared:4 - cgroup2 cgroup2 rw"
    write(folder, {"cgroup": f"0::{path}", "mountinfo": mounts})


def test_without_limits_the_whole_machine_is_used():
    assert (cores(), machine.memory()) == (64, 100 * GIB)


def test_the_tightest_of_nested_cgroups_holds_and_cached_files_are_free(tmp_path):
    join_v2(tmp_path, "/job/step/task")
    stat = f"file {4 * GIB}\nshmem {GIB}\nactive_file {GIB}\ninactive_file {2 * GIB}"
    job = {"cpu.max": "250000 100000", "memory.max": 8 * GIB, "memory.current": 7 * GIB, "memory.stat": stat}
    write(tmp_path / "v2/job", job)
    write(tmp_path / "v2/job/step", {"cpu.max": "800000 100000", "memory.max": 6 * GIB, "memory.current": GIB})
    write(tmp_path / "v2/job/step/task", {"cpu.max": "max 100000", "memory.max": "max", "memory.current": GIB})
    assert (cores(), machine.memory()) == (3, 4 * GIB)
    with pytest.raises(InputError, match=r"4\.3 GB are free"):
        require_memory("This", 5 * GIB)


def test_a_container_over_its_limit_has_no_memory_but_one_core(tmp_path):
    join_v2(tmp_path, "/")
    write(tmp_path / "v2", {"cpu.max": "10000 100000", "memory.max": GIB, "memory.current": GIB + 4096})
    assert (cores(), machine.memory()) == (1, 0)


@pytest.mark.parametrize(("root", "job"), [("/", "docker/job"), ("/docker/job", "")])
def test_cgroup_v1_as_a_host_and_as_a_container_mount_it(tmp_path, root, job):
    mounts = [f"31 22 0:27 {root} {tmp_path}/{name} rw - cgroup cgroup rw,{name}" for name in ("cpu,cpuacct", "memory")]
    groups = "4:memory:/docker/job/step\n3:cpuset:/\n2:cpu,cpuacct:/docker/job/step\n0::/"
    write(tmp_path, {"cgroup": groups, "mountinfo": "\n".join(mounts)})
    cpu, memory = tmp_path / "cpu,cpuacct" / job, tmp_path / "memory" / job
    write(cpu, {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000})
    write(cpu / "step", {"cpu.cfs_quota_us": 200000, "cpu.cfs_period_us": 100000})
    stat = f"inactive_file 0\ntotal_inactive_file {2 * GIB}"
    write(memory, {"memory.limit_in_bytes": 8 * GIB, "memory.usage_in_bytes": 5 * GIB, "memory.stat": stat})
    write(memory / "step", {"memory.limit_in_bytes": 2**63 - 4096, "memory.usage_in_bytes": GIB})
    assert (cores(), machine.memory()) == (2, 5 * GIB)


@pytest.mark.parametrize(
    ("job", "allowed", "gibibytes"),
    [
        ({"CPUS_ON_NODE": 8, "MEM_PER_NODE": 4096}, 8, 3),
        ({"CPUS_ON_NODE": 8, "CPUS_PER_TASK": 2, "MEM_PER_CPU": 2048}, 2, 15),
        ({"CPUS_ON_NODE": 128, "MEM_PER_NODE": 0}, 64, 100),
        ({"CPUS_PER_TASK": "", "MEM_PER_NODE": "much"}, 64, 100),
    ],
)
def test_a_slurm_job_keeps_to_what_it_asked_for(monkeypatch, job, allowed, gibibytes):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (cores(), machine.memory()) == (allowed, gibibytes * GIB)
