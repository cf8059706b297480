import os

import psutil


def cores():
    return len(os.sched_getaffinity(0))


def memory():
    return psutil.virtual_memory().available
