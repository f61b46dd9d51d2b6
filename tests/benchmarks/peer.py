"""Stock Ultralytics doing an experiment's work. `speed.py` runs it in a process of its own, from a cold start."""

import json
import sys
import time
from pathlib import Path


def main(request):
    import torch
    from ultralytics import YOLO
    from ultralytics.engine import trainer

    gpu = request["device"] != "cpu"
    trainer.check_amp = lambda _: gpu  # the check would download a model
    fastest = {"cache": "ram", "val": False, "save": False}
    fastest |= {"workers": request["cores"], "amp": "bf16", "deterministic": False} if gpu else {}

    settings, best, folder = request["settings"], request["best"], Path(request["folder"])
    common = {
        "imgsz": settings["image_size"],
        "batch": settings["batch_size"],
        "device": request["device"],
        "project": folder,
        "exist_ok": True,
    }
    common |= {"plots": False} if best else {}
    answer = {"epochs": [], "vals": []}

    def loaded(weights):
        model = YOLO(weights)
        for event in ("on_train_start", "on_val_start") if best else ():
            model.add_callback(event, lambda _: torch.set_num_threads(request["cores"]))
        return model

    for training in request["trainings"]:
        model, ends, epochs = loaded(training["weights"]), [], settings["epochs"]
        model.add_callback("on_train_epoch_end", lambda _, ends=ends: ends.append(time.perf_counter()))
        model.train(
            data=training["data"],
            name=training["name"],
            seed=training["seed"],
            epochs=epochs,
            optimizer="AdamW",
            lr0=settings["learning_rate"],
            momentum=0.9,
            nbs=settings["batch_size"],
            cos_lr=True,
            warmup_epochs=0.05 * epochs,
            warmup_bias_lr=0.0,
            close_mosaic=epochs - round(settings.get("mosaic", 0.9) * epochs),
            **(fastest if best else {}),
            **common,
        )
        answer["epochs"].append(ends)
    for val in request["vals"]:
        began = time.perf_counter()
        loaded(val["weights"]).val(data=val["data"], name="val", **common)
        answer["vals"].append(time.perf_counter() - began)
    Path(request["answer"]).write_text(json.dumps(answer))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
