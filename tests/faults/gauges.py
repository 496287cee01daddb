"""What a process holds, and whether that has grown."""

import asyncio
import gc
import sys
import threading
from statistics import median_low

import psutil

# Worker threads, kept connections and the rows of an open view vary, and the allocator keeps freed pages.
SLACK = {"tasks": 0, "threads": 3, "handles": 8, "widgets": 5, "objects": 2000, "MB": 10}


def measure():
    gc.collect()
    objects, process = gc.get_objects(), psutil.Process()
    widget = getattr(sys.modules.get("ipywidgets"), "Widget", ())
    return {
        "tasks": sum(issubclass(type(held), asyncio.Task) and not held.done() for held in objects),
        "threads": threading.active_count(),
        "handles": process.num_fds(),
        "widgets": sum(issubclass(type(held), widget) for held in objects),
        "objects": len(objects),
        "MB": round(process.memory_info().rss / 2**20),
    }


def levels(samples):
    """Each gauge's median in the second fifth of the samples, when caches are warm, and in the last."""
    fifth = max(1, len(samples) // 5)
    spans = samples[fifth : 2 * fifth], samples[-fifth:]
    return {name: [median_low(sample[name] for sample in span) for span in spans] for name in SLACK}


def grown(samples):
    return [name for name, (early, late) in levels(samples).items() if late - early > SLACK[name]]
