"""`runtime images`: the container images."""

from typing import Annotated

import typer

app = typer.Typer(help="Build the container images.", no_args_is_help=True)


@app.command()
def build(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Default: every image.")
    ] = None,
) -> None:
    """Build the images that are missing or out of date, and print their tags."""
    from sealrun.sandbox.engine import connect
    from sealrun.sandbox.images import ensure_image, image_names, image_tag

    chosen = [name.lower() for name in names] if names else image_names()
    for name in chosen:
        image_tag(name)  # Refuses a misspelt name before minutes are spent on the others.
    engine = connect()
    for name in chosen:
        print(ensure_image(engine, name).tag)
