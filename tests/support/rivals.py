"""Second bundles, made from a first without another export."""

import json
import shutil


def changed(bundle, folder, classes=None, **preprocessing):
    """A copy named for its folder. Another `crop` or `resize` makes it a worse model, whose oracle still works."""
    shutil.copytree(bundle, folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest |= {"model": folder.name, "classes": classes or manifest["classes"]}
    manifest["preprocessing"] |= preprocessing
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder
