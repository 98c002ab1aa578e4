#!/usr/bin/env bash
# Starts or stops a one-machine Slurm on the loopback address, to try `mmgdv benchmark --slurm` and
# the slurm_*.sh scripts. All its files are in DIR; no system setting is changed. The partition
# `local` is the default. `gpu` and `gpu2`, which is limited to four hours, have one fake GPU.
#
#   sudo apt-get install slurmctld slurmd slurm-client munge
#   sudo tools/local_slurm.sh start DIR
#   export SLURM_CONF=DIR/slurm.conf
#   sudo tools/local_slurm.sh stop DIR
set -euo pipefail
action=${1:-}
dir=$(realpath -m "${2:?usage: $0 start|stop DIR}")
export SLURM_CONF=$dir/slurm.conf

if [[ $action == stop ]]; then
    for partition in local gpu gpu2; do
        scancel --partition $partition || true
    done
    for _ in {1..40}; do # A job whose daemon has stopped would keep running.
        [[ -n $(squeue --noheader) ]] || break
        sleep 1
    done
    for daemon in slurmd-cpu1 slurmd-gpu1 slurmctld munged; do
        if [[ -f $dir/$daemon.pid ]]; then
            kill "$(<"$dir/$daemon.pid")" || true
        fi
    done
    exit
elif [[ $action != start ]]; then
    echo "usage: $0 start|stop DIR" >&2
    exit 2
elif [[ -n $(ls -A "$dir" 2>/dev/null) ]]; then
    echo "$dir is not empty. Choose a new directory." >&2
    exit 1
fi

mkdir -p "$dir"/{state,spool/{cpu1,gpu1}}
mungekey --create --keyfile="$dir/munge.key"
munged --force --key-file="$dir/munge.key" --socket="$dir/munge.socket" \
    --pid-file="$dir/munged.pid" --log-file="$dir/munged.log" --seed-file="$dir/munged.seed"
port=${SLURM_PORT:-16817}
cat >"$SLURM_CONF" <<END
ClusterName=local
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.socket,cred_expire=10
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ReturnToService=2
SlurmdParameters=config_overrides
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool/%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd-%n.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd-%n.log
GresTypes=gpu
NodeName=DEFAULT CPUs=$(getconf _NPROCESSORS_ONLN)
NodeName=cpu1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=$((port + 1))
NodeName=gpu1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=$((port + 2)) CPUs=4 Gres=gpu:1
PartitionName=local Nodes=cpu1 Default=YES
PartitionName=gpu Nodes=gpu1
PartitionName=gpu2 Nodes=gpu1 MaxTime=4:00:00
END
echo "NodeName=gpu1 Name=gpu File=/dev/null" >"$dir/gres.conf"
slurmctld
slurmd -N cpu1
slurmd -N gpu1
for _ in {1..30}; do
    if [[ $(sinfo --noheader --format=%t | sort -u) == idle ]]; then
        echo "export SLURM_CONF=$SLURM_CONF"
        exit
    fi
    sleep 1
done
echo "Slurm did not start. Its logs are in $dir." >&2
exit 1
