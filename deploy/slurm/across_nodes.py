"""Run any command on SLURM workers that come and go with the work:

    python across_nodes.py --interface ib0 -- compare sp1.tsv sp2.tsv --orthologs orthologs.tsv --out results

It needs the `slurm` extra, and a working folder and environment that all nodes share. Traffic is under TLS with
keys made for this run, and the dashboard listens on loopback.
"""

import argparse
import sys

from dask_jobqueue import SLURMCluster
from distributed import Client

from coexpr_dask.cli import main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--interface", required=True, help="the network between the nodes, such as ib0 or eth0")
    parser.add_argument("--cores", type=int, default=8, help="of each job (default: 8)")
    parser.add_argument("--memory", default="8GB", help="of each job (default: 8GB)")
    parser.add_argument("--max-jobs", type=int, default=8, help="(default: 8)")
    parser.add_argument("--walltime", default="02:00:00", help="of each job (default: 02:00:00)")
    parser.add_argument("--queue", help="the partition")
    parser.add_argument("--account")
    parser.add_argument("command", nargs="+", help="what follows coexpr-dask")
    options = parser.parse_args()

    cluster = SLURMCluster(
        cores=options.cores,
        processes=1,
        memory=options.memory,
        walltime=options.walltime,
        queue=options.queue,
        account=options.account,
        interface=options.interface,
        security=True,
        shared_temp_directory=".",
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
    )
    with cluster, Client(cluster):
        # One job stays between stages, or each stage would wait in the queue again.
        cluster.adapt(minimum_jobs=1, maximum_jobs=options.max_jobs, wait_count=30)
        port = cluster.scheduler_info["services"]["dashboard"]
        print(f"Scheduler: {cluster.scheduler_address}\nDashboard: http://127.0.0.1:{port}/status", file=sys.stderr)
        main(options.command, prog_name="coexpr-dask")
