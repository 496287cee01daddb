"""What a model is told about a function."""

from augury_core.tools.functions import function_to_schema

__all__ = ["function_to_schema"]
