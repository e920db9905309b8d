"""A real Slurm of one node, on loopback, with its own key and ports. It needs Debian's slurm-wlm, and root."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from .helpers import absent

CORES = 2
_CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={home}/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=1
NodeName={host} NodeAddr=127.0.0.1 CPUs={cores} RealMemory=40000
PartitionName=ordinary Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def slurm(*command):
    return subprocess.run([*map(str, command)], capture_output=True, text=True, check=False).stdout.strip()


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def one_node_slurm():
    if not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch"))):
        absent("slurm-wlm")
    if os.geteuid():
        pytest.skip("only root can start a Slurm")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch, ExitStack() as daemons:
        home, host = Path(folder), socket.gethostname().partition(".")[0]
        settings = _CONFIGURATION.format(home=home, host=host, ports=(free_port(), free_port()), cores=CORES)
        (home / "slurm.conf").write_text(settings, "utf-8")
        (home / "munge.key").write_bytes(os.urandom(128))
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        munge = [f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed")]
        for command in (
            ["munged", "--foreground", "--force", f"--socket={home}/munge.socket", *munge],
            ["slurmctld", "-D"],
            ["slurmd", "-D"],
        ):
            daemon = daemons.enter_context(subprocess.Popen(command))
            daemons.callback(daemon.terminate)
            wait_for((home / "munge.socket").exists, 10)
        wait_for(lambda: slurm("sinfo", "--noheader", "--format=%T") == "idle", 30)
        try:
            yield
        finally:
            slurm("scancel", "--me")
            wait_for(lambda: not slurm("squeue", "--noheader"), 30)
