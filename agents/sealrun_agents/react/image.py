"""The view_image tool. Runs in the container; Pillow is used only by a child process."""

import binascii
import os

MAX_SIDE = 1600
MAX_BYTES = 3_750_000  # 5 MB as base64, the smallest limit among providers.
SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif"}
NO_PILLOW = 3

SHRINK = f"""
import io, sys
try:
    from PIL import Image, ImageOps
except ImportError:
    sys.exit({NO_PILLOW})
with open("/proc/self/oom_score_adj", "w") as score:
    score.write("1000")
picture = ImageOps.exif_transpose(Image.open(sys.argv[1])).convert("RGBA")
picture.thumbnail(({MAX_SIDE}, {MAX_SIDE}))
flat = Image.new("RGB", picture.size, "white")
flat.paste(picture, mask=picture)
flat.save(out := io.BytesIO(), "PNG")
if out.tell() > 1_000_000:
    flat.save(out := io.BytesIO(), "JPEG", quality=88)
sys.stdout.buffer.write(out.getvalue())
"""


def image_url(path: str) -> str:
    import subprocess  # Slow to import, and most tasks never get here.

    if not os.path.isfile(path):
        raise ValueError(f"{path} is not a file")
    try:
        shrunk = subprocess.run(
            ["python3", "-I", "-c", SHRINK, path], capture_output=True, timeout=60
        )
    except subprocess.TimeoutExpired:
        raise ValueError(f"{path} took too long to decode") from None
    data = shrunk.stdout
    if shrunk.returncode == NO_PILLOW:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"{path} is over {MAX_BYTES:,} bytes")
    for signature, kind in SIGNATURES.items():
        if data.startswith(signature):
            return f"data:image/{kind};base64,{binascii.b2a_base64(data, newline=False).decode()}"
    raise ValueError(f"{path} cannot be read as an image. Convert it to PNG first")
