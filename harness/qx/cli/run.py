# SPDX-License-Identifier: MIT
import typer

app = typer.Typer()
