"""Events as DataFrames, a plot and files, with the colours and words that every view shares."""
