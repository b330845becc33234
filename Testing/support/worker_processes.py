"""The processes of Slicer's workers, as the system lists them."""

import subprocess


def in_group(group):
    """The living processes of a process group, each with its resident memory in MB."""
    listing = subprocess.run(["ps", "-eo", "pgid=,pid=,rss=,stat="], capture_output=True, text=True, check=True).stdout
    rows = map(str.split, listing.splitlines())
    return {int(pid): int(kb) / 1024 for own, pid, kb, state in rows if int(own) == group and state[0] != "Z"}


def worker_group_of(ancestor):
    """The process group of a worker that descends from a process; `None` if there is none."""
    command = ["ps", "-ewwo", "pid=,ppid=,pgid=,args="]
    rows = [line.split(None, 3) for line in subprocess.check_output(command, text=True).splitlines()]
    parents = {int(row[0]): int(row[1]) for row in rows}
    for pid, _, group, arguments in rows:
        process = int(pid)
        while process not in (ancestor, 0):
            process = parents.get(process, 0)
        if process and "worker.py" in arguments:
            return int(group)
    return None
