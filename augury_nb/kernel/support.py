"""What this kernel offers the bridge: the private names that it needs, and a stream to rely on."""

from operator import attrgetter

from augury_nb.kernel import shell

_NEEDED = (
    "shell_stream._recv_callback",
    "shell_stream.io_loop.add_callback",
    "shell_stream.flush",
    "session.feed_identities",
    "session.deserialize",
    "comm_manager.comms",
    "kernel_info",
    "_publish_status",
)


def clicks_supported() -> tuple[bool, str]:
    """Whether a click can reach Augury while a cell is running, and the reason in a sentence."""
    kernel = shell.kernel()
    if kernel is None:
        return False, "This is not a Jupyter kernel, so there are no buttons."
    for name in _NEEDED:
        try:
            attrgetter(name)(kernel)
        except AttributeError:
            return False, (
                f"This kernel lacks {name}, so a click cannot arrive while a cell is running. "
                "Use team.start() without waiting (or %%augury team without --wait), "
                "and read session.result in a later cell. ipykernel 6.29 to 7.4 can do both at once."
            )
    return True, "Clicks arrive while a cell is running."


def may_miss_messages() -> bool:
    """ipykernel 7.0 to 7.3 can miss a message that comes just as they reply, and then hear no other."""
    import ipykernel

    return (7, 0) <= ipykernel.version_info[:2] < (7, 4)  # type: ignore[attr-defined]
