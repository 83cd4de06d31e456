"""Run by test_push.py in a process where importing our package fails. Prints each way's captions as JSON."""

import base64
import importlib.util
import json
import sys
from pathlib import Path

sys.modules["modeling_rscap"] = None

from huggingface_hub import snapshot_download  # noqa: E402
from PIL import Image  # noqa: E402
from transformers import pipeline  # noqa: E402

name, *paths = sys.argv[1:]
captioner = pipeline("image-to-text", model=name, trust_remote_code=True)

# As Hugging Face's inference toolkit does it: by file, with the repository first on the import path.
folder = snapshot_download(name, local_dir="repository")
sys.path.insert(0, folder)
spec = importlib.util.spec_from_file_location("handler.EndpointHandler", Path(folder, "handler.py"))
module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
handler = module.EndpointHandler(folder)

ways = (
    captioner,
    lambda path: handler({"inputs": Image.open(path)}),
    lambda path: handler({"inputs": base64.b64encode(Path(path).read_bytes()).decode(), "parameters": {}}),
)
print(json.dumps([[way(path) for path in paths] for way in ways]))
