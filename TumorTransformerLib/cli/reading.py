"""The commands for annotation, reader studies and agreement."""

import typer

app = typer.Typer()
