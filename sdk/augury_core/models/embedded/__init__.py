"""The embedded model: llama.cpp in a child process, with no key and no account."""
