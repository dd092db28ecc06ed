"""`memorist eval`: each command lives in a module of its own."""

import typer

from memorist.cli.evals import answers, facts, gate, recall, scale, simulate

app = typer.Typer(help="Measure recall, facts and answers.", no_args_is_help=True)
for command in (recall, facts, gate, scale, simulate, answers):
    app.add_typer(command.app)
