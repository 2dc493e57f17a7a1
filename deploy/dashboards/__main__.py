"""Writes every dashboard, once for each data source."""

from .render import FOLDER, files

for name, text in files().items():
    (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
    (FOLDER / name).write_text(text)
