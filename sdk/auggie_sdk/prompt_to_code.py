"""``python -m auggie_sdk.prompt_to_code`` is the command ``augury to-code``."""

from augury_core.auggie.to_code import main

__all__ = ["main"]

if __name__ == "__main__":
    raise SystemExit(main())
