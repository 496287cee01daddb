"""Events as DataFrames."""
