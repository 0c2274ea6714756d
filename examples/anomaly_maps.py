"""Export one category's PatchCore maps from an extracted root, for `MMAD_EXPERT_MAPS=maps`.

It was tried with anomalib 2.9 and `backbone="resnet18"`. DS-MVTec's queries are under
DS-MVTec/CATEGORY/image, and their normal images under MVTec-AD.
"""

from pathlib import Path

from anomalib.data import Folder
from anomalib.engine import Engine
from anomalib.models import Patchcore
from PIL import Image

root, category = Path("MMAD").resolve(), "VisA/candle"
data = Folder("normal", normal_dir=root / category / "train/good")
model = Patchcore(post_processor=False, evaluator=False, visualizer=False)
engine = Engine(limit_val_batches=0)
engine.fit(model, datamodule=data)
for batch in engine.predict(model, data_path=root / category / "test"):
    for image_path, scores in zip(batch.image_path, batch.anomaly_map, strict=True):
        path = Path("maps", Path(image_path).relative_to(root)).with_suffix(".png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * scores / scores.max()).squeeze().byte().cpu().numpy()).save(path)
