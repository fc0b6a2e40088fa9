"""The script that a site would write with each library's defaults. Only its speed counts, so it is untrained.

python -m benchmarks.speed.yardsticks.script [tuned] read FOLDER OUT
python -m benchmarks.speed.yardsticks.script [tuned] serve PORT PACS_PORT FOLDER

With `tuned`, the network runs in ONNX Runtime, as it would after an afternoon of tuning.
"""

import os
import queue
import sys
from pathlib import Path

import highdicom as hd
import numpy as np
import timm
import torch
from PIL import Image
from pydicom import dcmread, uid
from pydicom.pixels import apply_modality_lut, apply_voi_lut
from pydicom.sr.codedict import codes
from pynetdicom import AE, StoragePresentationContexts, evt

NETWORK = timm.create_model("densenet121", in_chans=1, num_classes=14).eval()


def in_onnx_runtime(network):
    """The same network, exported and run with ONNX Runtime's defaults."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    exported = torch.onnx.export(network, (torch.zeros(1, 1, 224, 224),), input_names=["film"], verbose=False)
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString())
    return lambda film: torch.from_numpy(session.run(None, {"film": film.numpy()})[0])


def report_on(image):
    """Run the network on one film, and build its SR."""
    shown = apply_voi_lut(apply_modality_lut(image.pixel_array, image), image).astype(np.float32)
    shown = (shown - shown.min()) / np.ptp(shown)
    small = np.array(Image.fromarray(shown).resize((224, 224), Image.Resampling.BILINEAR))
    with torch.inference_mode():
        scores = NETWORK(torch.from_numpy(small)[None, None]).sigmoid()[0].tolist()
    groups = [
        hd.sr.MeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(uid.generate_uid(), f"finding {number}"),
            finding_type=codes.SCT.Mass,
            measurements=[hd.sr.Measurement(codes.DCM.CertaintyOfFinding, round(100 * score, 2), codes.UCUM.Percent)],
            source_images=[hd.sr.SourceImageForMeasurementGroup.from_source_image(image)],
        )
        for number, score in enumerate(scores)
    ]
    device = hd.sr.ObserverContext(codes.DCM.Device, hd.sr.DeviceObserverIdentifyingAttributes("1.2.3"))
    content = hd.sr.MeasurementReport(hd.sr.ObservationContext(None, device), codes.SCT.ImagingProcedure, groups)
    return hd.sr.ComprehensiveSR([image], content[0], uid.generate_uid(), 9002, uid.generate_uid(), 1, "site")


def read(folder, out):
    """Write an SR for each file in a folder."""
    for path in sorted(Path(folder).iterdir()):
        report_on(dcmread(path)).save_as(Path(out) / path.name)
        print(path, flush=True)


def serve(port, pacs_port, folder):
    """Receive films, and send an SR for each to the PACS."""
    waiting = queue.Queue()

    def on_store(event):
        image = event.dataset
        image.file_meta = event.file_meta
        image.save_as(Path(folder) / image.SOPInstanceUID, enforce_file_format=True)
        waiting.put(image)
        return 0

    ae = AE()
    ae.supported_contexts = StoragePresentationContexts
    ae.add_requested_context(uid.ComprehensiveSRStorage)
    ae.start_server(("127.0.0.1", int(port)), block=False, evt_handlers=[(evt.EVT_C_STORE, on_store)])
    while True:
        report = report_on(waiting.get())
        association = ae.associate("127.0.0.1", int(pacs_port), ae_title="PACS")
        assert association.send_c_store(report).Status == 0
        association.release()


if __name__ == "__main__":
    if sys.argv[1] == "tuned":
        NETWORK = in_onnx_runtime(NETWORK)
        del sys.argv[1]
    {"read": read, "serve": serve}[sys.argv[1]](*sys.argv[2:])
