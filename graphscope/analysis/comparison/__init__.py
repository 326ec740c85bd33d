"""Pairs the models, the methods and the steps of two recordings."""
