"""All use of the kernel's internals."""
