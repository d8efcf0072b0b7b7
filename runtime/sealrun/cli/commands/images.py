"""`runtime images`: the sandboxes' images, and the harnesses' packages."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sealrun.cli.commands.flags import AsJson, SandboxName
from sealrun.core.errors import UserError
from sealrun.core.text import printable

if TYPE_CHECKING:
    from sealrun.sandbox.backend import Backend
    from sealrun.sandbox.images.recipes import Image, Recipe
    from sealrun_agents.base import Payload

app = typer.Typer(help="List, build, move and remove the sandboxes' images.", no_args_is_help=True)

TOOLS = "tools"  # What a task folder's sandbox mounts.

DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the names, and remove nothing.")]


@app.command("list")
def list_(as_json: AsJson = False, sandbox: SandboxName = None) -> None:
    """List Sealrun's own images and installed harnesses, with their sizes."""
    import json

    from sealrun.cli.display.listing import show_images
    from sealrun.sandbox.choice import open_backend
    from sealrun.sandbox.images.inventory import PART

    current = {name: recipe.tag for name, recipe in _recipes().items()}
    images = [
        {
            "name": each.name,
            "tag": each.tag,
            "image_bytes": each.image_bytes,
            "volume_bytes": each.volume_bytes,
            "in_use": each.is_used,
            "other_version": current.get(each.name, each.tag) != each.tag and PART not in each.tag,
        }
        for each in open_backend(sandbox=sandbox).images.inventory()
    ]
    return print(json.dumps(images)) if as_json else show_images(images)


@app.command()
def build(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Images and harnesses. Default: all of them."),
    ] = None,
    sandbox: SandboxName = None,
) -> None:
    """Build the images and install the harnesses that are missing, and print their names."""
    from sealrun.sandbox.choice import open_backend
    from sealrun.sandbox.images.recipes import image_names
    from sealrun.sandbox.payloads import install_payload, own_tools

    payloads = _payloads()
    known = [*image_names(), *payloads, TOOLS]
    chosen = [name.lower() for name in names] if names else known
    if unknown := [name for name in chosen if name not in known]:
        raise UserError(f"There is no image {unknown[0]!r}. Choose from: {', '.join(known)}.")
    backend = open_backend(sandbox=sandbox)
    for name in chosen:
        if name in payloads:
            print(install_payload(backend, name, payloads[name]))
        elif name == TOOLS:
            print(own_tools(backend))
        else:
            print(backend.images.ours(name).tag)


@app.command()
def export(
    archive: Annotated[Path, typer.Argument(help="The tar file to write. It must not exist.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help=f"Our images, harnesses, `{TOOLS}` for task folders, or any image's tag. "
            "Default: those of our images that are built.",
        ),
    ] = None,
    sandbox: SandboxName = None,
) -> None:
    """Write images to an archive, for `import` on another machine. Builds ours if need be."""
    from sealrun.sandbox.choice import open_backend
    from sealrun.sandbox.images.recipes import image_names, image_tag

    if archive.exists() or not archive.parent.is_dir():
        raise UserError(f"Cannot write {archive}. Name a new file, in a folder that exists.")
    backend = open_backend(sandbox=sandbox)
    names = names or [name for name in image_names() if backend.images.find(image_tag(name))]
    images = list(dict.fromkeys(i for name in names or ["base"] for i in _named(backend, name)))
    unfinished = archive.with_name(f".{archive.name}.part")
    try:
        with unfinished.open("wb") as file:
            backend.images.export(images, file)
        unfinished.rename(archive)
    finally:
        unfinished.unlink(missing_ok=True)
    print(printable("\n".join(image.tag for image in images)))


@app.command("import")
def import_(
    archive: Annotated[Path, typer.Argument(help="From `export`, `docker save`, or OCI.")],
    sandbox: SandboxName = None,
) -> None:
    """Take in the images of an archive, and print their names."""
    from sealrun.sandbox.choice import open_backend

    if not archive.is_file():
        raise UserError(f"There is no file {archive}. Make one with `runtime images export`.")
    print(printable("\n".join(open_backend(sandbox=sandbox).images.load(archive))))


@app.command()
def prune(dry_run: DryRun = False, sandbox: SandboxName = None) -> None:
    """Remove the unused images that were built or pulled for task folders, and name them."""
    from sealrun.sandbox.choice import open_backend

    for name in open_backend(sandbox=sandbox).images.prune(dry_run=dry_run):
        print(printable(name))


@app.command()
def remove(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME...", help="As `list` shows them: a tag, or a name for all its versions."
        ),
    ],
    dry_run: DryRun = False,
    sandbox: SandboxName = None,
) -> None:
    """Remove images or installed harnesses of Sealrun's, and print their tags."""
    from sealrun.sandbox.choice import open_backend

    for tag in open_backend(sandbox=sandbox).images.remove(names, dry_run=dry_run):
        print(printable(tag))


def _recipes() -> "dict[str, Recipe]":
    from sealrun.sandbox.images.recipes import image_names, recipe_of
    from sealrun.sandbox.payloads import payload_recipe, tools_recipe

    harnesses = {name: payload_recipe(name, payload) for name, payload in _payloads().items()}
    return {name: recipe_of(name) for name in image_names()} | harnesses | {TOOLS: tools_recipe()}


def _payloads() -> "dict[str, Payload]":
    from sealrun_agents.base import ContainerHarness
    from sealrun_agents.registry import find_harness, harness_names

    harnesses = [find_harness(name, {}) for name in harness_names()]
    return {h.name: h.payload for h in harnesses if isinstance(h, ContainerHarness) and h.payload}


def _named(backend: "Backend", name: str) -> "list[Image]":
    """A harness brings `base`, by whose Python its packages are found again."""
    recipes = _recipes()
    if (ours := name.lower()) in recipes:
        base = [backend.images.ours("base")] if ours in _payloads() else []
        return [*base, backend.images.build(recipes[ours])]
    if not (image := backend.images.find(name)):
        known = ", ".join(recipes)
        raise UserError(f"There is no image {name!r}. Pull it first, or choose from: {known}.")
    return [image]
