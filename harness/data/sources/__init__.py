"""Pairs audio with labels: data set files, DESED's layouts and their discovery."""
