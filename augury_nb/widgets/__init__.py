"""The views, built from stock ipywidgets."""
