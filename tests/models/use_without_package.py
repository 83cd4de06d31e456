"""Run by test_saving.py in a process where importing our package fails. Prints each way's captions as JSON."""

import json
import sys

sys.modules["modeling_rscap"] = None

from PIL import Image  # noqa: E402
from transformers import AutoModel, AutoModelForImageTextToText, AutoProcessor, pipeline  # noqa: E402

*folders, image_list, scratch = sys.argv[1:]
paths = json.loads(image_list)
images = [Image.open(path) for path in paths]
remote = {"trust_remote_code": True}


def captions_by_every_way(folder):
    processor = AutoProcessor.from_pretrained(folder, **remote)
    for auto_class in (AutoModel, AutoModelForImageTextToText):
        model = auto_class.from_pretrained(folder, **remote)
        ids = model.generate(**processor(images=images, return_tensors="pt"))
        yield processor.batch_decode(ids, skip_special_tokens=True)
    captioner = pipeline("image-to-text", model=folder, **remote)
    yield [captioner(image)[0]["generated_text"] for image in images]
    yield [result[0]["generated_text"] for result in captioner(paths, batch_size=3)]
    captioner = pipeline("image-text-to-text", model=folder, **remote)
    yield [captioner(image, text="")[0]["generated_text"] for image in images]
    yield [result["generated_text"] for result in captioner(images, text=[""] * len(images))]


results = []
for index, folder in enumerate(folders):
    again = f"{scratch}/again{index}"
    AutoModel.from_pretrained(folder, **remote).save_pretrained(again)
    AutoProcessor.from_pretrained(folder, **remote).save_pretrained(again)
    results.append([*captions_by_every_way(folder), *captions_by_every_way(again)])
print(json.dumps(results))
