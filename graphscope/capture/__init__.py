"""Turns live graphs and the calls that edit them into a Recording."""
